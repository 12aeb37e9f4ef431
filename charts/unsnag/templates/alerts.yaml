{{/*
One series for each record that matches `selector`, and that also did so `since` ago. A `for` would start again each
time the cause changed. The records that unsnag_record_info has no room for share one series for each problem.
*/}}
{{- define "unsnag.alertOnRecords" -}}
{{- $named := printf "unsnag_record_info{%s, %s}" .job .selector }}
{{- $all := printf "unsnag_records{%s, %s}" .job .selector }}
{{- $firing := include "unsnag.firing" . -}}
max by (job, record, cluster, target, problem, reason, cause) (
  label_replace({{ $named }}, "cluster", "$1", "exported_cluster", "(.+)")
)
{{- with .since }}
and on (job, record) (max_over_time({{ $named }}[5m] offset {{ . }}) or {{ $firing }})
{{- end }}
or sum by (job, problem) ({{ $all }}) > 0
{{- with .since }}
and on (job, problem) (max_over_time({{ $all }}[5m] offset {{ . }}) > 0 or {{ $firing }})
{{- end }}
unless sum by (job, problem) ({{ $all }}) <= count by (job, problem) ({{ $named }})
{{ include "unsnag.orAsLastSeen" . }}
{{- end -}}

{{- define "unsnag.alertOnPolicies" -}}
max by (job, kind, policy) (unsnag_policy_info{ {{- .job }}, state="{{ .state }}"})
{{ include "unsnag.orAsLastSeen" . }}
{{- end -}}

{{- define "unsnag.firing" -}}
ALERTS{ {{- .job }}, alertname="{{ .alert }}", alertstate="firing"}
{{- end -}}

{{/* An operator that stops takes its series along, which resolves nothing. So what fired goes on, for up to a day. */}}
{{- define "unsnag.orAsLastSeen" -}}
or max without (alertname, alertstate, severity) ({{ include "unsnag.firing" . }})
and on (job) (max_over_time(unsnag_leader{ {{- .job }}}[1d]) == 1 unless on (job) unsnag_leader{ {{- .job }}} == 1)
{{- end -}}

{{- if and .Values.metrics.alerts.enabled (not .Values.accessOnly) }}
{{- $job := printf "job=%q" (include "unsnag.name" .) }}
{{- $released := ternary "" (printf "%s/blob/v%s/" .Chart.Home .Chart.AppVersion) (empty .Chart.Home) }}
{{- $manual := .Values.metrics.alerts.manualUrl | default (print $released "docs/on-call.md") }}
{{- $subject := `{{ with $labels.target }}{{ . }}{{ with $labels.cluster }} in cluster {{ . }}{{ end }}{{ else }}a target with the problem {{ $labels.problem }}{{ end }}{{ with $labels.cause }} ({{ . }}){{ end }}` }}
{{- $run := "{{ with $labels.record }}Run `unsnag %s {{ . }}`.{{ else }}Run `unsnag status` to find it.{{ end }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "unsnag.metadata" (list . .Values.metrics.alerts.labels) }}
spec:
  groups:
    - name: unsnag
      rules:
        - alert: UnsnagTargetStuck
          {{- $held := `phase=~"Observed|Waiting", reason!~"AwaitingApproval|AwaitingRing|OutsideWindow"` }}
          expr: |- {{- include "unsnag.alertOnRecords" (dict "alert" "UnsnagTargetStuck" "job" $job "selector" $held "since" "15m") | nindent 12 }}
          labels: {severity: warning}
          annotations:
            summary: {{ printf "unsnag is not repairing %s, which is stuck." $subject | quote }}
            description: {{ printf $run "explain" | quote }}
            runbook_url: {{ print $manual "#unsnagtargetstuck" | quote }}
        - alert: UnsnagAwaitingApproval
          expr: |- {{- include "unsnag.alertOnRecords" (dict "alert" "UnsnagAwaitingApproval" "job" $job "selector" `reason="AwaitingApproval"` "since" "5m") | nindent 12 }}
          labels: {severity: warning}
          annotations:
            summary: {{ printf "The plan for %s waits for approval." $subject | quote }}
            description: {{ printf $run "approve" | quote }}
            runbook_url: {{ print $manual "#unsnagawaitingapproval" | quote }}
        - alert: UnsnagRepairFailed
          expr: |- {{- include "unsnag.alertOnRecords" (dict "alert" "UnsnagRepairFailed" "job" $job "selector" `phase="Failed"`) | nindent 12 }}
          labels: {severity: critical}
          annotations:
            summary: {{ printf "The repair of %s failed." $subject | quote }}
            description: {{ printf $run "explain" | quote }}
            runbook_url: {{ print $manual "#unsnagrepairfailed" | quote }}
        - alert: UnsnagPolicyHalted
          expr: |- {{- include "unsnag.alertOnPolicies" (dict "alert" "UnsnagPolicyHalted" "job" $job "state" "halted") | nindent 12 }}
          labels: {severity: critical}
          annotations:
            summary: {{ "The policy {{ $labels.policy }} has reached limits.maxFailed, and starts no repair." | quote }}
            description: Run `unsnag status` to see the repairs that failed.
            runbook_url: {{ print $manual "#unsnagpolicyhalted" | quote }}
        - alert: UnsnagPolicyNotReady
          expr: |- {{- include "unsnag.alertOnPolicies" (dict "alert" "UnsnagPolicyNotReady" "job" $job "state" "stalled") | nindent 12 }}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: {{ "The policy {{ $labels.policy }} cannot do its job." | quote }}
            description: Run `unsnag status` to see what it lacks.
            runbook_url: {{ print $manual "#unsnagpolicynotready" | quote }}
        - alert: UnsnagPolicyPaused
          expr: |- {{- include "unsnag.alertOnPolicies" (dict "alert" "UnsnagPolicyPaused" "job" $job "state" "paused") | nindent 12 }}
          for: 24h
          labels: {severity: info}
          annotations:
            summary: {{ "The policy {{ $labels.policy }} has been paused for a day, and repairs nothing." | quote }}
            description: Run `unsnag status` to see who paused it, and why.
            runbook_url: {{ print $manual "#unsnagpolicypaused" | quote }}
        - alert: UnsnagClusterUnreachable
          expr: |-
            sum by (job) (unsnag_clusters{ {{- $job }}, state="unreachable"}) > 0
            {{- include "unsnag.orAsLastSeen" (dict "alert" "UnsnagClusterUnreachable" "job" $job) | nindent 12 }}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: unsnag cannot read some of its managed clusters. Later rings wait for them.
            description: Run `unsnag status` to see which.
            runbook_url: {{ print $manual "#unsnagclusterunreachable" | quote }}
        - alert: UnsnagNotificationsFailing
          expr: sum by (job) (increase(unsnag_notifications_total{ {{- $job }}, outcome=~"failed|dropped"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The webhook has kept failing within the last 30 minutes.
            description: Run `unsnag status` to see what you missed. The operator's log says why it failed.
            runbook_url: {{ print $manual "#unsnagnotificationsfailing" | quote }}
        - alert: UnsnagDown
          expr: absent(max by (job) (unsnag_leader{ {{- $job }}}) == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of unsnag leads, so nothing is watched, repaired or undone.
            description: Run `kubectl describe pods -A -l app.kubernetes.io/name=unsnag`.
            runbook_url: {{ print $manual "#unsnagdown" | quote }}
{{- end }}
