# yaml-language-server: $schema=../schemas/runbook.json
# Checked against Kubernetes 1.34.3.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: namespace-terminating
  annotations:
    unsnag.dev/resource: namespaces
    unsnag.dev/scope: Cluster
spec:
  target: {apiVersion: v1, kind: Namespace}
  causes:
    - reason: DiscoveryFailed
      when: >-
        has(object.metadata.deletionTimestamp)
        && object.?status.?conditions.orValue([]).exists(c, c.status == 'True'
          && c.type in ['NamespaceDeletionDiscoveryFailure', 'NamespaceDeletionGroupVersionParsingFailure'])
      since: object.metadata.deletionTimestamp
      message: an API cannot be listed, so the namespace cannot be proved empty
      evidence:
        - >-
          object.status.conditions.filter(c, c.status == 'True'
            && c.type in ['NamespaceDeletionDiscoveryFailure', 'NamespaceDeletionGroupVersionParsingFailure'])
          .map(c, c.?message.orValue(''))
      advice:
        - Find it with `kubectl get apiservices`. Fix its server, or delete the APIService if that is gone for good.
    - reason: ContentDeletionFailed
      when: >-
        has(object.metadata.deletionTimestamp)
        && object.?status.?conditions.orValue([]).exists(c, c.status == 'True'
          && c.type == 'NamespaceDeletionContentFailure')
      since: object.metadata.deletionTimestamp
      message: objects in the namespace cannot be deleted
      evidence:
        - >-
          object.status.conditions.filter(c, c.type == 'NamespaceDeletionContentFailure')
          .map(c, c.?message.orValue(''))
      advice:
        - Fix what the error names. It is often an admission or conversion webhook whose server is gone.
    - reason: FinalizersRemain
      when: >-
        has(object.metadata.deletionTimestamp)
        && object.?status.?conditions.orValue([]).exists(c, c.status == 'True'
          && c.type == 'NamespaceFinalizersRemaining')
      since: object.metadata.deletionTimestamp
      message: objects in the namespace wait for their finalizers
      evidence:
        - >-
          object.status.conditions.filter(c, c.status == 'True'
            && c.type in ['NamespaceFinalizersRemaining', 'NamespaceContentRemaining'])
          .map(c, c.?message.orValue(''))
      advice:
        - Run or fix the controller that owns each finalizer.
        - Removing a finalizer by hand skips its cleanup, and can leave volumes or cloud resources behind.
    - reason: ContentRemains
      when: >-
        has(object.metadata.deletionTimestamp)
        && object.?status.?conditions.orValue([]).exists(c, c.status == 'True'
          && c.type == 'NamespaceContentRemaining')
        && !object.status.conditions.exists(c, c.type == 'NamespaceFinalizersRemaining' && c.status == 'True')
      since: object.metadata.deletionTimestamp
      message: objects in the namespace have not gone yet
      evidence:
        - object.status.conditions.filter(c, c.type == 'NamespaceContentRemaining').map(c, c.?message.orValue(''))
      advice:
        - For pods, check their grace periods and that their nodes are up.
    - reason: NamespaceNotFinalized
      when: >-
        has(object.metadata.deletionTimestamp)
        && !object.?status.?conditions.orValue([]).exists(c, c.status == 'True')
      since: object.metadata.deletionTimestamp
      message: the namespace waits for a finalizer of its own
      evidence:
        - >-
          (object.?spec.?finalizers.orValue([]) + object.metadata.?finalizers.orValue([])).map(f, 'finalizer ' + f)
      advice:
        - Run or fix the controller that owns it. The finalizer `kubernetes` belongs to kube-controller-manager.
