# yaml-language-server: $schema=../schemas/runbook.json
# Checked against Cluster API 1.14.0, in v1beta1 and v1beta2. The `Deleting` condition names the step: v1beta2 has it in
# `status.conditions`, and v1beta1 in `status.v1beta2`. Releases without it have one condition for each step, which
# stays False when the step times out, so it counts only until the next step's appears.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: machine-drain
  annotations:
    unsnag.dev/resource: machines
    unsnag.dev/scope: Namespaced
spec:
  target: {apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine}
  causes:
    - reason: DisruptionBudgetBlocksDrain
      when: >-
        has(object.metadata.deletionTimestamp)
        && (object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([])).exists(c,
          (c.type == 'Deleting' && c.?reason.orValue('') == 'DrainingNode'
            || c.type == 'DrainingSucceeded' && c.status == 'False' && !has(object.status.v1beta2)
              && !object.status.conditions.exists(d,
                d.type in ['VolumeDetachSucceeded', 'PreTerminateDeleteHookSucceeded']))
          && c.?message.orValue('').contains('disruption budget'))
        && !object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue()
        && !(object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([]))
          .exists(c, c.type == 'Paused' && c.status == 'True')
      since: object.status.?deletion.?nodeDrainStartTime.orValue(object.metadata.deletionTimestamp)
      message: a PodDisruptionBudget keeps the node from being drained
      evidence:
        - >-
          (object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([]))
          .filter(c, c.type == 'Deleting' || c.type == 'DrainingSucceeded' && !has(object.status.v1beta2))
          .map(c, c.?message.orValue(''))
        - >-
          object.?status.?nodeRef.?name.hasValue()
          ? 'node ' + string(object.status.nodeRef.name) : ''
      advice:
        - In the workload cluster, find the budget that allows no disruption with `kubectl get pdb -A`.
        - Fix or add replicas, or relax the budget. The drain then goes on by itself.
    # Waiting for a pod to complete is what a MachineDrainRule or a label asked for.
    - reason: DrainStuck
      when: >-
        has(object.metadata.deletionTimestamp)
        && (object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([])).exists(c,
          (c.type == 'Deleting' && c.?reason.orValue('') == 'DrainingNode'
            || c.type == 'DrainingSucceeded' && c.status == 'False' && !has(object.status.v1beta2)
              && !object.status.conditions.exists(d,
                d.type in ['VolumeDetachSucceeded', 'PreTerminateDeleteHookSucceeded']))
          && !c.?message.orValue('').contains('disruption budget')
          && (!c.?message.orValue('').contains('waiting for completion')
            || c.message.matches('deletionTimestamp set|failed to evict')))
        && !object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue()
        && !(object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([]))
          .exists(c, c.type == 'Paused' && c.status == 'True')
      since: object.status.?deletion.?nodeDrainStartTime.orValue(object.metadata.deletionTimestamp)
      message: the node's drain does not finish
      evidence:
        - >-
          (object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([]))
          .filter(c, c.type == 'Deleting' || c.type == 'DrainingSucceeded' && !has(object.status.v1beta2))
          .map(c, c.?message.orValue(''))
        - >-
          object.?status.?nodeRef.?name.hasValue()
          ? 'node ' + string(object.status.nodeRef.name) : ''
      advice:
        - In the workload cluster, check the remaining pods' finalizers and grace periods, and the node's kubelet.
        - If no pod is named, read the log of Cluster API's controller.
    - reason: VolumesNotDetached
      when: >-
        has(object.metadata.deletionTimestamp)
        && (object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([])).exists(c,
          (c.type == 'Deleting' && c.?reason.orValue('') == 'WaitingForVolumeDetach'
            || c.type == 'VolumeDetachSucceeded' && c.status == 'False' && !has(object.status.v1beta2)
              && !object.status.conditions.exists(d,
                d.type == 'PreTerminateDeleteHookSucceeded')))
        && !object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue()
        && !(object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([]))
          .exists(c, c.type == 'Paused' && c.status == 'True')
      since: object.status.?deletion.?waitForNodeVolumeDetachStartTime.orValue(object.metadata.deletionTimestamp)
      message: volumes are still attached to the node
      evidence:
        - >-
          (object.?status.?conditions.orValue([]) + object.?status.?v1beta2.?conditions.orValue([]))
          .filter(c, c.type == 'Deleting' || c.type == 'VolumeDetachSucceeded' && !has(object.status.v1beta2))
          .map(c, c.?message.orValue(''))
        - >-
          object.?status.?nodeRef.?name.hasValue()
          ? 'node ' + string(object.status.nodeRef.name) : ''
      advice:
        - In the workload cluster, look at the node's VolumeAttachments and the CSI driver's controller.
