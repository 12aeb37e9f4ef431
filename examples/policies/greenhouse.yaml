# yaml-language-server: $schema=../../schemas/remediationpolicy.json
# Needs access.greenhouse=Repair.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: greenhouse
spec:
  mode: Enforce
  match:
    names: ["*"]
  rules:
    - problem: KubeconfigMissing
      for: 2m
      actions: [ExpireToken]
    - problem: KubeconfigInvalid
      for: 5m
      actions: [RegenerateKubeconfig]
  limits:
    timeout: 2m
