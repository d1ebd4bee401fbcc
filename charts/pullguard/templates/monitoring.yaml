{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pullguard.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.metrics.alerts }}
{{- $cli := include "pullguard.cli" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "pullguard.metadata" . | nindent 2 }}
spec:
  groups:
    - name: pullguard
      rules:
        - alert: PullguardDown
          expr: absent(up{job="pullguard", namespace="{{ .Release.Namespace }}"} == 1)
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: No replica of pullguard is running, so copies of the pull secret are not being kept.
            description: Run "{{ $cli }} -n {{ .Release.Namespace }} describe pods". If the image cannot be pulled, fix the pull secret; pullguard does not block that.
        - alert: PullguardDependentStale
          expr: max(pullguard_stale_dependents) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A secret does not follow the pull secret.
            description: Run "{{ $cli }} pullguard status", which names the secret and the reason. Do not scale up until it is fresh.
        - alert: PullguardMachineOSConfigFailing
          expr: max(pullguard_failing_machineosconfigs) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A stored MachineOSConfig lacks a credential, and its pool will degrade at the next build.
            description: Run "{{ $cli }} pullguard status", and apply the fix that it prints.
        - alert: PullguardRollStalled
          expr: max(pullguard_stalled_rolls) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The roll of a Cluster API pool makes no progress, and the other pools of its cluster wait for it.
            description: Run "{{ $cli }} pullguard status", which names the pool and says how to mend it, retry or go on.
        - alert: PullguardPoolStale
          expr: max(pullguard_stale_pools) > 0
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: A MachineConfigPool has not taken the stored pull secret.
            description: Run "{{ $cli }} pullguard status", which names the pool and what stops it. Do not revoke the old credential until it is current.
        - alert: PullguardAdmissionOff
          expr: max(pullguard_missing_webhook_configurations) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A webhook configuration of pullguard is gone, so writes are not checked and rotations are not synchronous.
            description: Run "{{ $cli }} pullguard status", which prints the Helm command that puts it back.
        - alert: PullguardWritesDenied
          expr: max(pullguard_denied_syncs) > 0 or max(pullguard_refused_writes) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: A change cannot get through. pullguard denies a controller's updates, or a restart or a roll is refused.
            description: Run "{{ $cli }} get events -A --field-selector source=pullguard,type=Warning". SyncDenied and WriteRefused give the reason and the fix.
        - alert: PullguardCredentialExpiring
          expr: max(pullguard_expiring_credentials) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: A registry token has expired, or is about to, and nothing has renewed it.
            description: Run "{{ $cli }} get events -A --field-selector reason=CredentialExpiring", which names the secret and the registry.
        - alert: PullguardWatchSilent
          expr: max by (pod, resource) (pullguard_watch_age_seconds) > 180
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A replica of pullguard cannot watch something that it needs.
            description: Look for "A watch is failing" in its log. A 403 means that a Role was removed; "helm upgrade" restores it.
        - alert: PullguardValuesNotApplied
          expr: max(pullguard_values_not_applied) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: A replica of pullguard runs with older values than the installed ones.
            description: The upgrade has stalled. Run "{{ $cli }} -n {{ .Release.Namespace }} describe pods" to see why the new pods do not start.
        - alert: PullguardCertificateExpiring
          expr: min(pullguard_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: The webhook's certificate expires within a week and has not been renewed.
            description: Delete the Secret {{ include "pullguard.tlsSecret" . }} in {{ .Release.Namespace }} to have a new one made, and look in the log for why renewal failed.
{{- end }}
