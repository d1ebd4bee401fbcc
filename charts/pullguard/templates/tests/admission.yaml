{{- if include "pullguard.source" . | fromJson }}
{{- $accountDir := "/var/run/secrets/kubernetes.io/serviceaccount" }}
apiVersion: v1
kind: Pod
metadata:
  name: pullguard-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Under the replicas' name, the Service and the PodDisruptionBudget would count this pod as one of them. */}}
    {{- set (include "pullguard.labels" . | fromYaml) "app.kubernetes.io/name" "pullguard-test" | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    {{- if .Values.openshift }}
    openshift.io/required-scc: restricted-v2
    {{- end }}
spec:
  restartPolicy: Never
  {{- include "pullguard.podSpec" . | nindent 2 }}
  containers:
    - name: test
      {{- include "pullguard.containerSpec" . | nindent 6 }}
      command: [node, --input-type=module, --eval]
      args:
        - |
          {{- .Files.Get "files/self-test.mjs" | trim | nindent 10 }}
      env:
        - { name: ACCOUNT_DIR, value: {{ $accountDir }} }
        - { name: NODE_EXTRA_CA_CERTS, value: {{ $accountDir }}/ca.crt }
        - { name: WAIT_SECONDS, value: "30" }
{{- end }}
