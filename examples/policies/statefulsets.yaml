# Replaces a StatefulSet's pod that stays broken after its template was fixed. Needs access.workloads=Repair.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: statefulsets
spec:
  mode: Approve
  match:
    namespaces: [shop]
  rules:
    - problem: StatefulSetRolloutStalled
      for: 10m
      actions: [ReplacePods]
