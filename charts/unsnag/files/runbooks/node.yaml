# yaml-language-server: $schema=../schemas/runbook.json
# Checked against Kubernetes 1.34.3. A node that is cordoned, or that an autoscaler is removing, is left alone: someone
# is already at work on it.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: node
  annotations:
    unsnag.dev/resource: nodes
    unsnag.dev/scope: Cluster
spec:
  target: {apiVersion: v1, kind: Node}
  causes:
    - reason: NodeUnavailable
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status != 'True')
        && !object.?spec.?unschedulable.orValue(false) && !has(object.metadata.deletionTimestamp)
        && !object.?spec.?taints.orValue([]).exists(t,
          t.key in ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted'])
      since: >-
        object.status.conditions.filter(c, c.type == 'Ready')
        .map(c, has(c.lastTransitionTime) ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: the node is not ready
      evidence:
        - >-
          object.status.conditions.filter(c, c.type == 'Ready')
          .map(c, 'Ready is ' + c.status + ': ' + c.?message.orValue(c.?reason.orValue('no reason given')))
      advice:
        - If Ready is Unknown, check that the machine is on, its kubelet runs, and it can reach the API server.
        - If it is False, fix what the kubelet names, usually the container runtime or the network plugin.
    - reason: NodeUnderPressure
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type in ['MemoryPressure', 'DiskPressure', 'PIDPressure'] && c.status == 'True')
        && !object.?spec.?unschedulable.orValue(false) && !has(object.metadata.deletionTimestamp)
        && !object.?spec.?taints.orValue([]).exists(t,
          t.key in ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted'])
      since: >-
        object.status.conditions
        .filter(c, c.type in ['MemoryPressure', 'DiskPressure', 'PIDPressure'] && c.status == 'True')
        .map(c, has(c.lastTransitionTime) ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: the node is short of memory, disk or process IDs
      evidence:
        - >-
          object.status.conditions
          .filter(c, c.type in ['MemoryPressure', 'DiskPressure', 'PIDPressure'] && c.status == 'True')
          .map(c, c.type + ': ' + c.?message.orValue('True'))
      advice:
        - >-
          Free some on the node, or limit the pods that use it. Until then the kubelet evicts pods and refuses new
          ones.
