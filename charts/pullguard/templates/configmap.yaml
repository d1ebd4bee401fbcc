{{- include "pullguard.refusals" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
data:
  values.json: {{ set (include "pullguard.serverValues" . | fromJson) "dependents" (.Values.dependents | default list) | toJson | quote }}
  {{- $links := false }}
  {{- range .Values.dependents }}{{ $links = or $links (not (empty .serviceAccounts)) }}{{ end }}
  {{- if $links }}
  # An earlier chart made no webhook for the same values, so they alone do not show that it is missing.
  linksNewAccounts: "true"
  {{- end }}
