{{- if .Values.metrics.alerts.enabled }}
{{- $job := printf "job=%q" (include "unsnag.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "unsnag.metadata" (list . .Values.metrics.alerts.labels) }}
spec:
  groups:
    - name: unsnag
      rules:
        - alert: UnsnagTargetStuck
          expr: sum by (job, problem) (unsnag_records{ {{- $job }}, phase=~"Observed|Waiting", reason!="AwaitingApproval"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A target is stuck, and unsnag is not repairing it. `kubectl get remediations` names it.
        - alert: UnsnagAwaitingApproval
          expr: sum by (job, problem) (unsnag_records{ {{- $job }}, reason="AwaitingApproval"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A plan waits for `unsnag approve`.
        - alert: UnsnagRepairFailed
          expr: sum by (job, problem) (unsnag_records{ {{- $job }}, phase="Failed"}) > 0
          labels: {severity: critical}
          annotations:
            summary: A repair failed. `unsnag explain` says what it left behind.
        - alert: UnsnagPolicyHalted
          expr: sum by (job) (unsnag_policies{ {{- $job }}, state="halted"}) > 0
          labels: {severity: critical}
          annotations:
            summary: A policy has reached limits.maxFailed, and starts no repair.
        - alert: UnsnagPolicyNotReady
          expr: sum by (job) (unsnag_policies{ {{- $job }}, state="stalled"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A policy cannot do its job. `kubectl get remediationpolicies` gives the cure.
        - alert: UnsnagDown
          expr: absent(max by (job) (unsnag_leader{ {{- $job }}}) == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of unsnag leads, so nothing is watched, repaired or undone.
{{- end }}
