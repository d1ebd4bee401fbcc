{{/* The secret that all others follow, as JSON with a namespace and a name. It is {} where there is none. */}}
{{- define "pullguard.source" -}}
{{- if .Values.openshift }}
  {{- dict "namespace" "openshift-config" "name" "pull-secret" | toJson }}
{{- else }}
  {{- .Values.pullSecret.source | default dict | toJson }}
{{- end }}
{{- end }}
