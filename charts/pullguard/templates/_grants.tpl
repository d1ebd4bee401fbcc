{{/*
Everything that pullguard may do, as JSON: the rules for each namespace, and under "*" for the whole cluster.
docs/security.md gives the reason for each.
*/}}
{{- define "pullguard.grants" -}}
{{- $grants := dict }}
{{- $read := "get list watch" }}
{{- $keep := "get list watch create patch" }}
{{- $own := .Release.Namespace }}
{{- $selfManaged := eq .Values.tls.mode "self-managed" }}

{{- include "pullguard.grant" (list $grants $own "" "configmaps" $read "pullguard") }}
{{- include "pullguard.grant" (list $grants $own "" "events" "create" "") }}
{{- include "pullguard.grant" (list $grants $own "" "secrets" $keep "pullguard-state") }}
{{- include "pullguard.grant" (list $grants $own "" "secrets" ($selfManaged | ternary $keep $read) (include "pullguard.tlsSecret" .)) }}
{{- include "pullguard.grant" (list $grants "*" "admissionregistration.k8s.io" "validatingwebhookconfigurations mutatingwebhookconfigurations" ($selfManaged | ternary (print $read " patch") $read) "pullguard") }}

{{- $source := include "pullguard.source" . | fromJson }}
{{- with $source }}
  {{- include "pullguard.grant" (list $grants .namespace "" "secrets" $read .name) }}
  {{- include "pullguard.grant" (list $grants $own "" "configmaps" $keep "pullguard-history") }}
{{- end }}
{{- if or $source .Values.dependents }}
  {{- include "pullguard.grant" (list $grants "*" "" "events" "create" "") }}
{{- end }}

{{- if .Values.openshift }}
  {{- include "pullguard.grant" (list $grants "*" "config.openshift.io" "clusterversions" $read "version") }}
  {{- include "pullguard.grant" (list $grants "*" "config.openshift.io" "infrastructures images" $read "cluster") }}
  {{- include "pullguard.grant" (list $grants "*" "config.openshift.io" "clusteroperators" $read "image-registry") }}
  {{- include "pullguard.grant" (list $grants "*" "config.openshift.io" "imagedigestmirrorsets imagetagmirrorsets" $read "") }}
  {{- include "pullguard.grant" (list $grants "*" "operator.openshift.io" "imagecontentsourcepolicies" $read "") }}
  {{- include "pullguard.grant" (list $grants "*" "machineconfiguration.openshift.io" "machineconfigpools" $read "") }}
  {{- include "pullguard.grant" (list $grants "*" "machineconfiguration.openshift.io" "machineconfigs" (.Values.bareMetal.enabled | ternary $read "get") "") }}
{{- end }}

{{- if and .Values.openshift .Values.machineOSConfig.enabled }}
  {{- $mco := "openshift-machine-config-operator" }}
  {{- include "pullguard.grant" (list $grants "*" "machineconfiguration.openshift.io" "machineosconfigs" $read "") }}
  {{- include "pullguard.grant" (list $grants $mco "" "secrets" $read "") }}
  {{- include "pullguard.grant" (list $grants $mco "" "secrets" "create patch" "pullguard-node-pull") }}
  {{- include "pullguard.grant" (list $grants $mco "" "serviceaccounts" "get list watch patch" "machine-os-puller") }}
  {{- include "pullguard.grant" (list $grants $mco "" "configmaps" $read "machine-config-osimageurl") }}
{{- end }}

{{- if and .Values.openshift .Values.bareMetal.enabled }}
  {{- $machineApi := "openshift-machine-api" }}
  {{- include "pullguard.grant" (list $grants "*" "metal3.io" "baremetalhosts provisionings" $read "") }}
  {{- include "pullguard.grant" (list $grants "*" "" "nodes" $read "") }}
  {{- include "pullguard.grant" (list $grants $machineApi "" "secrets" $keep "pull-secret") }}
  {{- include "pullguard.grant" (list $grants $machineApi "" "secrets" "get" "") }}
  {{- include "pullguard.grant" (list $grants $machineApi "" "pods" "list watch delete" "") }}
  {{- include "pullguard.grant" (list $grants $machineApi "apps" "deployments" $read "metal3-image-customization") }}
{{- end }}

{{- range $entry := .Values.dependents }}
  {{- range $namespace := $entry.namespaces | default (list "*") }}
    {{- include "pullguard.grant" (list $grants $namespace "" "secrets" (eq $namespace "*" | ternary (print $keep " delete") $keep) $entry.name) }}
    {{- range $entry.serviceAccounts }}
      {{- include "pullguard.grant" (list $grants $namespace "" "serviceaccounts" "get list watch patch" (trimAll "*" .)) }}
    {{- end }}
    {{- range $entry.restart }}
      {{- include "pullguard.grant" (list $grants $namespace "apps" (print (lower .kind) "s") "get list watch patch" .name) }}
    {{- end }}
  {{- end }}
  {{- include "pullguard.grant" (list $grants "*" "" "namespaces" (empty $entry.namespaces | ternary $read "get") (join " " $entry.namespaces)) }}
  {{- range $entry.mergeWith }}
    {{- include "pullguard.grant" (list $grants .namespace "" "secrets" $read .name) }}
  {{- end }}
{{- end }}

{{- range .Values.machinePools.namespaces }}
  {{- include "pullguard.grant" (list $grants . "" "secrets" $read "") }}
  {{- include "pullguard.grant" (list $grants . "" "events" "create" "") }}
  {{- include "pullguard.grant" (list $grants . "cluster.x-k8s.io" "clusters" $read "") }}
  {{- include "pullguard.grant" (list $grants . "cluster.x-k8s.io" "machinepools machinedeployments" "get list watch patch" "") }}
  {{- include "pullguard.grant" (list $grants . "cluster.x-k8s.io" "machines" "list" "") }}
  {{- include "pullguard.grant" (list $grants . "bootstrap.cluster.x-k8s.io" "kubeadmconfigs" "get" "") }}
  {{- include "pullguard.grant" (list $grants . "bootstrap.cluster.x-k8s.io" "kubeadmconfigtemplates" $read "") }}
  {{- include "pullguard.grant" (list $grants . "infrastructure.cluster.x-k8s.io" "awsmachinepools" "get list watch patch" "") }}
  {{- include "pullguard.grant" (list $grants . "infrastructure.cluster.x-k8s.io" "awsclusters awsmanagedmachinepools" "get" "") }}
  {{- include "pullguard.grant" (list $grants . "controlplane.cluster.x-k8s.io" "awsmanagedcontrolplanes" "get" "") }}
{{- end }}
{{- toJson $grants }}
{{- end }}

{{/* Adds one rule. Takes the grants, a namespace, an API group, and as words: resources, verbs, names. */}}
{{- define "pullguard.grant" -}}
{{- $grants := index . 0 }}
{{- $namespace := index . 1 }}
{{- $rule := dict "apiGroups" (list (index . 2)) "resources" (splitList " " (index . 3)) "verbs" (splitList " " (index . 4)) }}
{{- with index . 5 }}{{ $_ := set $rule "resourceNames" (splitList " " .) }}{{ end }}
{{- $_ := set $grants $namespace (append (get $grants $namespace | default list) $rule) }}
{{- end }}
