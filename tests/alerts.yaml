# promtool tests for the chart's alerts. .ci/run renders the rules first.
rule_files: [../target/ci/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'unsnag_records{job="unsnag", problem="PlacementStuck", phase="Waiting", reason="Unsafe"}', values: 1x30}
    alert_rule_test:
      - {alertname: UnsnagTargetStuck, eval_time: 10m}
      - alertname: UnsnagTargetStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: unsnag, problem: PlacementStuck, severity: warning}
            exp_annotations:
              summary: A target is stuck, and unsnag is not repairing it. `kubectl get remediations` names it.
  - interval: 1m
    input_series:
      - {series: 'unsnag_records{job="unsnag", problem="PlacementStuck", phase="Waiting", reason="AwaitingApproval"}', values: 1x30}
    alert_rule_test:
      - {alertname: UnsnagAwaitingApproval, eval_time: 2m}
      - alertname: UnsnagAwaitingApproval
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: unsnag, problem: PlacementStuck, severity: warning}
            exp_annotations:
              summary: A plan waits for `unsnag approve`.
      - {alertname: UnsnagTargetStuck, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'unsnag_records{job="unsnag", problem="PlacementStuck", phase="Failed"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: UnsnagRepairFailed, eval_time: 4m}
      - alertname: UnsnagRepairFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: unsnag, problem: PlacementStuck, severity: critical}
            exp_annotations:
              summary: A repair failed. `unsnag explain` says what it left behind.
  - interval: 1m
    input_series:
      - {series: 'unsnag_policies{job="unsnag", state="halted"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: UnsnagPolicyHalted, eval_time: 4m}
      - alertname: UnsnagPolicyHalted
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: unsnag, severity: critical}
            exp_annotations:
              summary: A policy has reached limits.maxFailed, and starts no repair.
  - interval: 1m
    input_series:
      - {series: 'unsnag_policies{job="unsnag", state="stalled"}', values: 1x30}
    alert_rule_test:
      - {alertname: UnsnagPolicyNotReady, eval_time: 10m}
      - alertname: UnsnagPolicyNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: unsnag, severity: warning}
            exp_annotations:
              summary: A policy cannot do its job. `kubectl get remediationpolicies` gives the cure.
  - interval: 1m
    input_series:
      - {series: 'unsnag_leader{job="unsnag"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: UnsnagDown, eval_time: 14m}
      - alertname: UnsnagDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of unsnag leads, so nothing is watched, repaired or undone.
