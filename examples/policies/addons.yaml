# yaml-language-server: $schema=../../schemas/remediationpolicy.json
# Needs access.bootstrap=Repair. ReplacePods comes first, since kapp takes a patched strategy back at its next sync.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: addons
spec:
  mode: Approve
  match:
    names: ["*"]
  rules:
    - problem: AddonReconcileFailed
      for: 30m
      actions: [ReplacePods, RetryAddon]
