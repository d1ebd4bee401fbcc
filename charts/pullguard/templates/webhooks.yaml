{{- $source := include "pullguard.source" . | fromJson }}
{{- if $source }}
{{- $hasMatchConditions := semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "pullguard.webhookMetadata" . | nindent 2 }}
webhooks:
  # Secrets and hosts fail open: our own image is pulled with the secret that we guard.
  - name: pull-secret.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE], scope: Namespaced }
    {{- include "pullguard.inNamespace" $source.namespace | nindent 4 }}
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: is-the-pull-secret
        expression: "(object == null ? oldObject : object).metadata.name == '{{ $source.name }}'"
    {{- end }}
  {{- if .Values.openshift }}
  # It only ever warns.
  - name: mirror-sets.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - { apiGroups: [config.openshift.io], apiVersions: [v1], resources: [imagedigestmirrorsets, imagetagmirrorsets], operations: [CREATE, UPDATE, DELETE], scope: Cluster }
      - { apiGroups: [operator.openshift.io], apiVersions: [v1alpha1], resources: [imagecontentsourcepolicies], operations: [CREATE, UPDATE, DELETE], scope: Cluster }
  {{- if .Values.machineOSConfig.enabled }}
  - name: build-secrets.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE, DELETE], scope: Namespaced }
    {{- include "pullguard.inNamespace" "openshift-machine-config-operator" | nindent 4 }}
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: holds-registry-credentials
        expression: oldObject.type in ['kubernetes.io/dockerconfigjson', 'kubernetes.io/dockercfg']
    {{- end }}
  - name: machine-os-configs.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/validate") | nindent 4 }}
    # Fails closed only where it can be narrowed, or it would hold up the operator and its finalizers.
    failurePolicy: {{ and $hasMatchConditions (eq (toString .Values.machineOSConfig.mode) "enforce") | ternary "Fail" "Ignore" }}
    sideEffects: None
    rules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: [v1, v1alpha1]
        resources: [machineosconfigs]
        operations: [CREATE, UPDATE]
        scope: Cluster
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: not-the-operator
        expression: "!request.userInfo.username.startsWith('system:serviceaccount:openshift-machine-config-operator:')"
      - name: changes-what-is-judged
        expression: >-
          oldObject == null || object.spec != oldObject.spec
          {{- range list "pullguard.dev/node-pull-secret" "pullguard.dev/override" }}
          || {{ include "pullguard.celAnnotation" (list "object" .) }}
          != {{ include "pullguard.celAnnotation" (list "oldObject" .) }}
          {{- end }}
    {{- end }}
  {{- end }}
  {{- if .Values.bareMetal.enabled }}
  - name: hosts.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      - { apiGroups: [metal3.io], apiVersions: [v1alpha1], resources: [baremetalhosts], operations: [CREATE, UPDATE, DELETE], scope: Namespaced }
    {{- include "pullguard.notInfraEnv" . | nindent 4 }}
  {{- end }}
  {{- end }}
  # Only the dry run of `helm test` has this label.
  - name: self-test.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE], scope: Namespaced }
    {{- include "pullguard.inNamespace" .Release.Namespace | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: pullguard.dev/self-test, operator: Exists }
{{- end }}
{{- /* The namespaces in which accounts are linked, by the name of their webhook. */}}
{{- $linking := dict }}
{{- $named := list }}
{{- range $index, $entry := .Values.dependents }}
  {{- if and $entry.serviceAccounts $entry.namespaces }}
    {{- $named = concat $named $entry.namespaces }}
  {{- else if $entry.serviceAccounts }}
    {{- $_ := set $linking (printf "accounts-%d" $index) $entry.namespaceSelector }}
  {{- end }}
{{- end }}
{{- with $named }}
  {{- $_ := set $linking "accounts" (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .))) }}
{{- end }}
{{- $stampsHosts := and .Values.openshift .Values.bareMetal.enabled }}
{{- if or $stampsHosts $linking }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "pullguard.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- if $stampsHosts }}
  - name: host-stamp.pullguard.dev
    {{- include "pullguard.callsUs" (list . "/mutate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - { apiGroups: [metal3.io], apiVersions: [v1alpha1], resources: [baremetalhosts], operations: [CREATE, UPDATE], scope: Namespaced }
    {{- include "pullguard.notInfraEnv" . | nindent 4 }}
  {{- end }}
  {{- range $name, $selector := $linking }}
  - name: {{ $name }}.pullguard.dev
    {{- include "pullguard.callsUs" (list $ "/mutate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      {{- toYaml $selector | nindent 6 }}
  {{- end }}
{{- end }}
