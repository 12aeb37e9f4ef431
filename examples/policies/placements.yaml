# yaml-language-server: $schema=../../schemas/remediationpolicy.json
# Needs access.placements=Repair. Add WidenRollout only where one member may be down during an update.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: placements
spec:
  mode: Enforce
  match:
    names: ["*"]
  rules:
    - problem: PlacementStuck
      for: 5m
      actions: [ResyncBinding, RetryWork]
