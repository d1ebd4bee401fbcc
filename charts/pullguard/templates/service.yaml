apiVersion: v1
kind: Service
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
  {{- if eq .Values.tls.mode "service-ca" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "pullguard.tlsSecret" . }}
  {{- end }}
spec:
  selector:
    {{- include "pullguard.selector" . | nindent 4 }}
  ports:
    - { name: webhook, port: 9443, targetPort: webhook }
    - { name: metrics, port: 9090, targetPort: metrics }
