{{- include "pullguard.refusals" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
data:
  values.json: {{ include "pullguard.serverValues" . | quote }}
