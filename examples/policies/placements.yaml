# yaml-language-server: $schema=../../schemas/remediationpolicy.json
# Needs access.placements=Repair. RetryWork helps only once the cause on the member is gone, so approve it then.
# Add WidenRollout only where one member may be down during an update.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: placements
spec:
  mode: Approve
  match:
    names: ["*"]
  rules:
    - problem: PlacementStuck
      for: 5m
      actions: [ResyncBinding, RetryWork]
