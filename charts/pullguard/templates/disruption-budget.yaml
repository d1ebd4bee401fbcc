{{- $evictsUnhealthy := semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
{{- /* Before 1.27 even the loosest budget holds on to replicas that are all crashing. */}}
{{- if and .Values.podDisruptionBudget.enabled (or $evictsUnhealthy .Values.podDisruptionBudget.keepOne) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  # Holding the last replica would stall a drain just when its replacement cannot pull the image.
  maxUnavailable: {{ .Values.podDisruptionBudget.keepOne | ternary (sub .Values.replicas 1) .Values.replicas | max 1 }}
  {{- if $evictsUnhealthy }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "pullguard.selector" . | nindent 6 }}
{{- end }}
