# yaml-language-server: $schema=../../schemas/remediationpolicy.json
# Rolls the CNI's DaemonSet on weekend nights. Needs access.workloads=Repair.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: cni
spec:
  mode: Enforce
  match:
    namespaces: [kube-system]
    names: ["antrea-*"]
  rules:
    - problem: OnDeleteRolloutStalled
      for: 10m
      actions: [RollingUpdate, ReplacePods]
  rollout:
    maxUnavailable: 1
    soak: 1m
  windows:
    - {days: [Sat, Sun], start: "22:00", end: "04:00", timeZone: Europe/Berlin}
