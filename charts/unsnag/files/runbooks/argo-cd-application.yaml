# yaml-language-server: $schema=../schemas/runbook.json
# Checked against Argo CD 3.5.1. Its conditions have no `status`: one that is listed holds. Being OutOfSync is never a
# cause, and neither is a failed sync that a person started.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: argo-cd-application
  annotations:
    unsnag.dev/resource: applications
    unsnag.dev/scope: Namespaced
spec:
  target: {apiVersion: argoproj.io/v1alpha1, kind: Application}
  causes:
    - reason: DeletionFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'DeletionError')
        && has(object.metadata.deletionTimestamp)
        && !(object.metadata.?annotations[?'argocd.argoproj.io/skip-reconcile'].orValue('') in ['true', 'True', '1'])
      since: object.metadata.deletionTimestamp
      message: Argo CD cannot delete the Application's resources
      evidence:
        - object.status.conditions.filter(c, c.type == 'DeletionError').map(c, c.?message.orValue(''))
      advice:
        - >-
          Restore the project or cluster that the error names. Removing the finalizer instead leaves the resources
          behind.
    - reason: InvalidSpec
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'InvalidSpecError')
        && !has(object.metadata.deletionTimestamp)
        && !(object.metadata.?annotations[?'argocd.argoproj.io/skip-reconcile'].orValue('') in ['true', 'True', '1'])
      since: >-
        object.status.conditions.filter(c, c.type == 'InvalidSpecError')
        .map(c, has(c.lastTransitionTime) ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: Argo CD refuses the Application's spec
      evidence:
        - object.status.conditions.filter(c, c.type == 'InvalidSpecError').map(c, c.?message.orValue(''))
      advice:
        - Check that the project exists, and that it allows this repository and destination.
    - reason: ComparisonFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'ComparisonError')
        && !has(object.metadata.deletionTimestamp)
        && !(object.metadata.?annotations[?'argocd.argoproj.io/skip-reconcile'].orValue('') in ['true', 'True', '1'])
      since: >-
        object.status.conditions.filter(c, c.type == 'ComparisonError')
        .map(c, has(c.lastTransitionTime) ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: Argo CD cannot render the manifests or read the cluster
      evidence:
        - object.status.conditions.filter(c, c.type == 'ComparisonError').map(c, c.?message.orValue(''))
      advice:
        - Check the repository's credentials, the revision and path, and that the destination can be reached.
        - After fixing it, `argocd app get $(namespace)/$(name) --hard-refresh` drops the cached error.
    - reason: SyncFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'SyncError')
        && !has(object.operation) && !has(object.metadata.deletionTimestamp)
        && !(object.metadata.?annotations[?'argocd.argoproj.io/skip-reconcile'].orValue('') in ['true', 'True', '1'])
      message: the automatic sync has stopped at this revision
      evidence:
        - object.status.conditions.filter(c, c.type == 'SyncError').map(c, c.?message.orValue(''))
      advice:
        - Fix the cause, then run `argocd app sync $(namespace)/$(name)` or push a new commit. Argo CD does not try again by itself.
    # Hooks and waves take their time, so a sync has an hour on top of the patience.
    - reason: SyncStuck
      when: >-
        object.?status.?operationState.?phase.orValue('') in ['Running', 'Terminating']
        && !object.status.operationState.?message.orValue('').matches('sync window|pruning confirmation')
        && !has(object.metadata.deletionTimestamp)
        && !(object.metadata.?annotations[?'argocd.argoproj.io/skip-reconcile'].orValue('') in ['true', 'True', '1'])
      since: timestamp(object.status.operationState.startedAt) + duration('1h')
      message: a sync has been running for over an hour
      evidence:
        - object.status.operationState.?message.orValue('')
        - >-
          'started at ' + object.status.operationState.startedAt
      advice:
        - Diagnose the hook or resource that it waits for.
        - No later commit is synced until it ends. `argocd app terminate-op $(namespace)/$(name)` ends it.
    - reason: Degraded
      when: >-
        object.?status.?health.?status.orValue('') == 'Degraded'
        && !has(object.operation) && !has(object.metadata.deletionTimestamp)
        && !(object.metadata.?annotations[?'argocd.argoproj.io/skip-reconcile'].orValue('') in ['true', 'True', '1'])
      since: >-
        has(object.status.health.lastTransitionTime) ? object.status.health.lastTransitionTime
        : object.status.?operationState.?finishedAt.orValue(object.metadata.creationTimestamp)
      message: a resource of the Application is degraded
      evidence:
        - >-
          object.status.?resources.orValue([]).filter(r, r.?health.?status.orValue('') == 'Degraded')
          .map(r, r.?kind.orValue('') + '/' + r.?name.orValue('') + ': ' + r.health.?message.orValue('Degraded'))
      advice:
        - Find the resource with `argocd app get $(namespace)/$(name)`, and diagnose it in its own cluster.

  # A sync clears the error of the one before it.
  healthy: "!has(object.operation) || has(object.metadata.deletionTimestamp)"
