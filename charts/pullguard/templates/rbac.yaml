apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
{{- range $namespace, $rules := include "pullguard.grants" . | fromJson }}
{{- $kind := eq $namespace "*" | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" "pullguard" "labels" (include "pullguard.labels" $ | fromYaml) }}
{{- if ne $namespace "*" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: pullguard
subjects:
  - kind: ServiceAccount
    name: pullguard
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
