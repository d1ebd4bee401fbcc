{{/* A cluster has one pullguard, so every name is fixed. */}}

{{- define "pullguard.selector" -}}
app.kubernetes.io/name: pullguard
{{- end }}

{{- define "pullguard.labels" -}}
{{ include "pullguard.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" | quote }}
{{- end }}

{{- define "pullguard.metadata" -}}
name: pullguard
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pullguard.labels" . | nindent 2 }}
{{- end }}

{{- define "pullguard.tlsSecret" -}}
pullguard-{{ eq .Values.tls.mode "self-managed" | ternary "tls" .Values.tls.mode }}
{{- end }}

{{/*
What the server reads when it starts, so that a change needs new pods. It follows `dependents` while it runs.
Values of other kinds restart the pods through their own fields.
*/}}
{{- define "pullguard.serverValues" -}}
{{ pick .Values "openshift" "pullSecret" "machineOSConfig" "bareMetal" "anonymousRegistries" "machinePools" "restartsPerMinute" "tls" "watchSeconds" "drainSeconds" | toJson }}
{{- end }}

{{/* "true" where the ValidatingAdmissionPolicy is made. `helm upgrade --reuse-values` leaves out values that the installed chart did not have. */}}
{{- define "pullguard.hasPolicy" -}}
{{- if and (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) (dig "enabled" true (.Values.admissionPolicy | default dict)) }}true{{ end }}
{{- end }}
