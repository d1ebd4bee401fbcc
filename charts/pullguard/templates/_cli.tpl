{{/* The client to name in a command that we print. */}}
{{- define "pullguard.cli" -}}
{{ .Values.openshift | ternary "oc" "kubectl" }}
{{- end }}
