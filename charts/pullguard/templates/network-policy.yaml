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
  # Ports are numbers, because OpenShiftSDN ignores a named port and so blocks its traffic.
  ingress:
    {{- if .Values.openshift }}
    - ports: [{ port: 9443 }]
      from:
        # The API servers call from the host network, and their operator dials every webhook.
        - namespaceSelector:
            matchLabels: { policy-group.network.openshift.io/host-network: "" }
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: openshift-kube-apiserver-operator }
        # A hosted control plane calls through this agent, which on IBM Cloud is not on the host network.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
          podSelector:
            matchLabels: { app: konnectivity-agent }
    - ports: [{ port: 9090 }]
      from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: [openshift-monitoring, openshift-user-workload-monitoring]
    {{- else }}
    # Elsewhere no selector is known to match the API server or Prometheus, so only the ports are limited.
    {{- if .Values.pullSecret.source }}
    - ports: [{ port: 9443 }]
    {{- end }}
    - ports: [{ port: 9090 }]
    {{- end }}
{{- end }}
