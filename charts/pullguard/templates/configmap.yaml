{{- include "pullguard.refusals" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
data:
  values.json: {{ set (include "pullguard.serverValues" . | fromJson) "dependents" (.Values.dependents | default list) | toJson | quote }}
