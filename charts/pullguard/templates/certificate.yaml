{{- if eq .Values.tls.mode "cert-manager" }}
{{- if not .Values.tls.issuerRef }}
# A CA of its own, so that renewing the serving certificate leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pullguard-root
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullguard.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pullguard-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullguard.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: pullguard-ca
  secretName: pullguard-ca
  duration: 87600h
  privateKey: { rotationPolicy: Never }
  issuerRef: { name: pullguard-root }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  ca: { secretName: pullguard-ca }
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "pullguard.tlsSecret" . }}
  dnsNames:
    - pullguard.{{ .Release.Namespace }}.svc
  issuerRef:
    {{- .Values.tls.issuerRef | default (dict "name" "pullguard") | toYaml | nindent 4 }}
{{- end }}
