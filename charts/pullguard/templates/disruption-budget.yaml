{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  # Holding the last replica would stall a drain just when its replacement cannot pull the image.
  maxUnavailable: {{ .Values.podDisruptionBudget.keepOne | ternary (sub .Values.replicas 1) .Values.replicas | max 1 }}
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "pullguard.selector" . | nindent 6 }}
{{- end }}
