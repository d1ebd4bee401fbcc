apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "pullguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pullguard.labels" . | nindent 8 }}
      annotations:
        pullguard.dev/values-checksum: {{ include "pullguard.serverValues" . | sha256sum | quote }}
        {{- if .Values.openshift }}
        openshift.io/required-scc: restricted-v2
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "pullguard.podSpec" . | nindent 6 }}
      {{- $automatic := .Values.openshift | ternary "system-cluster-critical" "" }}
      {{- with eq (toString .Values.priorityClassName) "auto" | ternary $automatic .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # Soft, since a cluster may have one node.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "pullguard.selector" . | nindent 14 }}
      containers:
        - name: pullguard
          {{- include "pullguard.containerSpec" . | nindent 10 }}
          args:
            - serve
            - --installed
            - --namespace={{ .Release.Namespace }}
            - --values=/etc/pullguard/values.json
            - --host=$(POD_IP)
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            # V8 would size its young generation for the node's memory, not for our work.
            - name: NODE_OPTIONS
              value: --max-semi-space-size=2
            # glibc would keep a pool of memory for each of V8's threads.
            - name: MALLOC_ARENA_MAX
              value: "1"
          ports:
            - { name: webhook, containerPort: 9443 }
            - { name: metrics, containerPort: 9090 }
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
          # Never about the API server: a restart would not bring that back.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: values, mountPath: /etc/pullguard, readOnly: true }
      volumes:
        - name: values
          configMap: { name: pullguard }
