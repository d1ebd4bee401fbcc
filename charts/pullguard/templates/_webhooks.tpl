{{- define "pullguard.webhookMetadata" -}}
name: pullguard
labels:
  {{- include "pullguard.labels" . | nindent 2 }}
{{- if eq .Values.tls.mode "service-ca" }}
annotations:
  service.beta.openshift.io/inject-cabundle: "true"
{{- else if eq .Values.tls.mode "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/pullguard
{{- end }}
{{- end }}

{{/* Takes the root context and a path. There is no caBundle here, so no upgrade or sync can overwrite it. */}}
{{- define "pullguard.callsUs" -}}
admissionReviewVersions: [v1]
timeoutSeconds: 5
clientConfig:
  service:
    namespace: {{ (first .).Release.Namespace | quote }}
    name: pullguard
    port: 9443
    path: {{ last . }}
{{- end }}

{{/* By name: the usual run-level exclusion would silently leave out openshift-config. */}}
{{- define "pullguard.inNamespace" -}}
namespaceSelector:
  matchLabels:
    kubernetes.io/metadata.name: {{ . | quote }}
{{- end }}

{{- define "pullguard.notInfraEnv" -}}
objectSelector:
  matchExpressions:
    - { key: infraenvs.agent-install.openshift.io, operator: DoesNotExist }
{{- end }}
