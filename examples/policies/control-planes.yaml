# yaml-language-server: $schema=../../schemas/remediationpolicy.json
# Needs access.controlPlanes=Repair. The repair deletes a Machine, so a person approves each one.
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: control-planes
spec:
  mode: Approve
  match:
    names: ["*"]
  rules:
    - problem: ControlPlaneInitTimedOut
      actions: [ExtendInitTimeout]
  controlPlane:
    initTimeout: 25m
