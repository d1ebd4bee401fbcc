{{- define "pullguard.image" -}}
{{- with .Values.image }}
  {{- if .digest }}
    {{- .repository }}@{{ .digest }}
  {{- else }}
    {{- .repository }}:{{ include "pullguard.imageTag" .tag | default $.Chart.AppVersion }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
--set keeps a number's digits, but from a file a number arrives as a float, which has lost its spelling:
1.10 arrives as 1.1, and 24.0 as 24. Only a whole number too large to be a version is taken as written.
*/}}
{{- define "pullguard.imageTag" -}}
{{- if kindIs "float64" . }}
  {{- if or (ne . (floor .)) (lt . 100.0) (gt . 1e15) }}
    {{- fail (printf "image.tag was read as the number %v, which may not be what you wrote: put it in quotes, or use --set-string" .) }}
  {{- end }}
  {{- int64 . }}
{{- else if not (kindIs "invalid" .) }}
  {{- . }}
{{- end }}
{{- end }}
