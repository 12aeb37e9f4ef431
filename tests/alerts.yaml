# promtool tests for the chart's alerts. .ci/run renders the rules first.
rule_files: [../target/ci/alerts.yaml]
tests:
  - name: a stuck target is named, and a changing cause does not restart its clock
    interval: 1m
    input_series:
      - series: 'unsnag_record_info{job="unsnag", record="agent-1", cluster="team/edge", target="DaemonSet kube-system/agent", problem="RolloutBlocked", phase="Observed", cause="CrashLoop"}'
        values: 1x11 stale
      - series: 'unsnag_record_info{job="unsnag", record="agent-1", cluster="team/edge", target="DaemonSet kube-system/agent", problem="RolloutBlocked", phase="Observed", cause="Evicted"}'
        values: _x12 1x10 stale
      - {series: 'unsnag_records{job="unsnag", problem="RolloutBlocked", phase="Observed"}', values: 1x22 stale}
    alert_rule_test:
      - {alertname: UnsnagTargetStuck, eval_time: 14m}
      - alertname: UnsnagTargetStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: unsnag, record: agent-1, cluster: team/edge, target: DaemonSet kube-system/agent, problem: RolloutBlocked, cause: Evicted, severity: warning}
            exp_annotations:
              summary: unsnag is not repairing DaemonSet kube-system/agent in cluster team/edge (Evicted), which is stuck.
              description: Run `unsnag explain agent-1`.
              runbook_url: docs/on-call.md#unsnagtargetstuck
      - {alertname: UnsnagTargetStuck, eval_time: 24m}

  - name: a plan that waits for its window or its ring is no alert
    interval: 1m
    input_series:
      - {series: 'unsnag_record_info{job="unsnag", record="a", problem="OnDeleteRolloutStalled", phase="Waiting", reason="OutsideWindow"}', values: 1x60}
      - {series: 'unsnag_record_info{job="unsnag", record="b", problem="OnDeleteRolloutStalled", phase="Waiting", reason="AwaitingRing"}', values: 1x60}
      - {series: 'unsnag_records{job="unsnag", problem="OnDeleteRolloutStalled", phase="Waiting", reason="OutsideWindow"}', values: 1x60}
      - {series: 'unsnag_records{job="unsnag", problem="OnDeleteRolloutStalled", phase="Waiting", reason="AwaitingRing"}', values: 900x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertname!="UnsnagDown"}', eval_time: 50m}

  - name: a plan in the local cluster waits for approval
    interval: 1m
    input_series:
      - series: 'unsnag_record_info{job="unsnag", record="agent-1", cluster="", target="DaemonSet kube-system/agent", problem="OnDeleteRolloutStalled", phase="Waiting", reason="AwaitingApproval", cause="OnDeleteStrategy"}'
        values: 1x30
      - {series: 'unsnag_records{job="unsnag", problem="OnDeleteRolloutStalled", phase="Waiting", reason="AwaitingApproval"}', values: 1x30}
    alert_rule_test:
      - {alertname: UnsnagAwaitingApproval, eval_time: 2m}
      - alertname: UnsnagAwaitingApproval
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: unsnag, record: agent-1, target: DaemonSet kube-system/agent, problem: OnDeleteRolloutStalled, reason: AwaitingApproval, cause: OnDeleteStrategy, severity: warning}
            exp_annotations:
              summary: The plan for DaemonSet kube-system/agent (OnDeleteStrategy) waits for approval.
              description: Run `unsnag approve agent-1`.
              runbook_url: docs/on-call.md#unsnagawaitingapproval
      - {alertname: UnsnagTargetStuck, eval_time: 20m}

  - name: a failure names the managed cluster, even if Prometheus adds a cluster label of its own
    interval: 1m
    input_series:
      - series: 'unsnag_record_info{job="unsnag", record="agent-1", cluster="hub", exported_cluster="team/edge", target="DaemonSet kube-system/agent", problem="OnDeleteRolloutStalled", phase="Failed", reason="Restored", cause="CrashLoop"}'
        values: _x5 1x5
      - {series: 'unsnag_records{job="unsnag", cluster="hub", problem="OnDeleteRolloutStalled", phase="Failed"}', values: _x5 1x5}
    alert_rule_test:
      - {alertname: UnsnagRepairFailed, eval_time: 4m}
      - alertname: UnsnagRepairFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: unsnag, record: agent-1, cluster: team/edge, target: DaemonSet kube-system/agent, problem: OnDeleteRolloutStalled, reason: Restored, cause: CrashLoop, severity: critical}
            exp_annotations:
              summary: The repair of DaemonSet kube-system/agent in cluster team/edge (CrashLoop) failed.
              description: Run `unsnag explain agent-1`.
              runbook_url: docs/on-call.md#unsnagrepairfailed

  - name: records that unsnag_record_info has no room for still alert
    interval: 1m
    input_series:
      - {series: 'unsnag_record_info{job="unsnag", record="a", target="ClusterResourcePlacement shop", problem="PlacementStuck", phase="Waiting", reason="Unsafe"}', values: 1x30}
      - {series: 'unsnag_records{job="unsnag", problem="PlacementStuck", phase="Waiting", reason="Unsafe"}', values: 3x30}
      - {series: 'unsnag_records{job="unsnag", problem="PlacementStuck", phase="Waiting", reason="AwaitingApproval"}', values: 2x30}
    alert_rule_test:
      - {alertname: UnsnagTargetStuck, eval_time: 10m}
      - alertname: UnsnagTargetStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: unsnag, record: a, target: ClusterResourcePlacement shop, problem: PlacementStuck, reason: Unsafe, severity: warning}
            exp_annotations:
              summary: unsnag is not repairing ClusterResourcePlacement shop, which is stuck.
              description: Run `unsnag explain a`.
              runbook_url: docs/on-call.md#unsnagtargetstuck
          - exp_labels: {job: unsnag, problem: PlacementStuck, severity: warning}
            exp_annotations:
              summary: unsnag is not repairing a target with the problem PlacementStuck, which is stuck.
              description: Run `unsnag status` to find it.
              runbook_url: docs/on-call.md#unsnagtargetstuck
      - alertname: UnsnagAwaitingApproval
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: unsnag, problem: PlacementStuck, severity: warning}
            exp_annotations:
              summary: The plan for a target with the problem PlacementStuck waits for approval.
              description: Run `unsnag status` to find it.
              runbook_url: docs/on-call.md#unsnagawaitingapproval

  - name: a halt alerts at once
    interval: 1m
    input_series:
      - {series: 'unsnag_policy_info{job="unsnag", kind="RemediationPolicy", policy="cni", state="halted"}', values: _x6 1x5}
    alert_rule_test:
      - {alertname: UnsnagPolicyHalted, eval_time: 4m}
      - alertname: UnsnagPolicyHalted
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: unsnag, kind: RemediationPolicy, policy: cni, severity: critical}
            exp_annotations:
              summary: The policy cni has reached limits.maxFailed, and starts no repair.
              description: Run `unsnag status` to see the repairs that failed.
              runbook_url: docs/on-call.md#unsnagpolicyhalted

  - name: a policy stays unready
    interval: 1m
    input_series:
      - {series: 'unsnag_policy_info{job="unsnag", kind="RemediationPolicy", policy="cni", state="stalled"}', values: 1x30}
    alert_rule_test:
      - {alertname: UnsnagPolicyNotReady, eval_time: 10m}
      - alertname: UnsnagPolicyNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: unsnag, kind: RemediationPolicy, policy: cni, severity: warning}
            exp_annotations:
              summary: The policy cni cannot do its job.
              description: Run `unsnag status` to see what it lacks.
              runbook_url: docs/on-call.md#unsnagpolicynotready

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - {series: 'unsnag_policy_info{job="unsnag", kind="RemediationPolicy", policy="cni", state="paused"}', values: 1x1500}
    alert_rule_test:
      - {alertname: UnsnagPolicyPaused, eval_time: 23h}
      - alertname: UnsnagPolicyPaused
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: unsnag, kind: RemediationPolicy, policy: cni, severity: info}
            exp_annotations:
              summary: The policy cni has been paused for a day, and repairs nothing.
              description: Run `unsnag status` to see who paused it, and why.
              runbook_url: docs/on-call.md#unsnagpolicypaused

  - name: managed clusters stay unreachable
    interval: 1m
    input_series:
      - {series: 'unsnag_clusters{job="unsnag", state="healthy"}', values: 40x30}
      - {series: 'unsnag_clusters{job="unsnag", state="unreachable"}', values: 2x30}
    alert_rule_test:
      - {alertname: UnsnagClusterUnreachable, eval_time: 10m}
      - alertname: UnsnagClusterUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: unsnag, severity: warning}
            exp_annotations:
              summary: unsnag cannot read some of its managed clusters. Later rings wait for them.
              description: Run `unsnag status` to see which.
              runbook_url: docs/on-call.md#unsnagclusterunreachable

  - name: a notification is lost
    interval: 1m
    input_series:
      - {series: 'unsnag_notifications_total{job="unsnag", outcome="sent"}', values: 0+1x60}
      - {series: 'unsnag_notifications_total{job="unsnag", outcome="failed"}', values: 0x10 1x50}
    alert_rule_test:
      - {alertname: UnsnagNotificationsFailing, eval_time: 9m}
      - alertname: UnsnagNotificationsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: unsnag, severity: warning}
            exp_annotations:
              summary: The webhook has kept failing within the last 30 minutes.
              description: Run `unsnag status` to see what you missed. The operator's log says why it failed.
              runbook_url: docs/on-call.md#unsnagnotificationsfailing
      - {alertname: UnsnagNotificationsFailing, eval_time: 50m}

  - name: no replica leads
    interval: 1m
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
              description: Run `kubectl describe pods -A -l app.kubernetes.io/name=unsnag`.
              runbook_url: docs/on-call.md#unsnagdown

  - name: an operator that stops resolves nothing, and one that is back does
    interval: 1m
    input_series:
      - {series: 'unsnag_leader{job="unsnag"}', values: 1x20 stale _x38 1x30}
      - {series: 'unsnag_record_info{job="unsnag", record="failed", phase="Failed"}', values: 1x20 stale}
      - {series: 'unsnag_record_info{job="unsnag", record="fixed", phase="Failed"}', values: 1x18 stale}
      - {series: 'unsnag_record_info{job="unsnag", record="stuck", phase="Observed"}', values: 1x20 stale _x38 1x30}
      - {series: 'unsnag_policy_info{job="unsnag", policy="cni", state="stalled"}', values: 1x20 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, record) (ALERTS{alertstate="firing", alertname!="UnsnagDown"})
        eval_time: 22m
        exp_samples: &all
          - {labels: '{alertname="UnsnagRepairFailed", record="failed"}', value: 1}
          - {labels: '{alertname="UnsnagPolicyNotReady"}', value: 1}
          - &stuck {labels: '{alertname="UnsnagTargetStuck", record="stuck"}', value: 1}
      - {expr: *firing, eval_time: 55m, exp_samples: *all}
      - {expr: *firing, eval_time: 62m, exp_samples: [*stuck]}
