{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pullguard.selector" . | nindent 6 }}
  # Not Egress: no selector can name the API server, and a wrong guess would cut us off from it.
  policyTypes: [Ingress]
  ingress:
    {{- if .Values.openshift }}
    - ports: [{ port: webhook }]
      from:
        # The API servers call from the host network, and their operator dials every webhook.
        - namespaceSelector:
            matchLabels: { policy-group.network.openshift.io/host-network: "" }
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: openshift-kube-apiserver-operator }
    - ports: [{ port: metrics }]
      from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: [openshift-monitoring, openshift-user-workload-monitoring]
    {{- else }}
    # No webhook is registered, and where Prometheus runs is not known.
    - ports: [{ port: metrics }]
    {{- end }}
{{- end }}
