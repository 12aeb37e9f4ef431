# yaml-language-server: $schema=../schemas/runbook.json
# Checked against kustomize-controller 1.9.4. `status.observedGeneration` stays behind while a Kustomization fails, so
# these read the condition's own. Each retry resets the condition's time, so a failure that is retried is dated from
# `status.history`. An entry there is used again when the same failure comes back, so the last success counts too.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: flux-kustomization
  annotations:
    unsnag.dev/resource: kustomizations
    unsnag.dev/scope: Namespaced
spec:
  target: {apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization}
  causes:
    - reason: Stalled
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Stalled' && c.status == 'True'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      message: Flux refuses the Kustomization, and will not retry
      evidence:
        - object.status.conditions.filter(c, c.type == 'Stalled').map(c, c.?message.orValue(''))
      advice:
        - Correct the spec, or the controller's flag that forbids it.
    - reason: SourceUnavailable
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Ready' && c.status == 'False' && c.?reason.orValue('') == 'ArtifactFailed'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      since: >-
        object.status.conditions.filter(c, c.type == 'Ready')
        .map(c, has(c.lastTransitionTime) && !c.?message.orValue('').contains('path not found')
          ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: the source has no artifact, or the path is not in it
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
      advice:
        - Check `spec.sourceRef` and `spec.path`, and read the source's own status with `flux get sources all`.
    - reason: BuildFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Ready' && c.status == 'False' && c.?reason.orValue('') == 'BuildFailed'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      since: object.metadata.creationTimestamp
      message: the manifests cannot be built
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
        - >-
          object.?status.?lastAttemptedRevision.hasValue()
          ? 'revision ' + string(object.status.lastAttemptedRevision) : ''
      advice:
        - Reproduce it with `flux build kustomization`, and commit the correction.
        - For a decryption or substitution error, check the Secrets and ConfigMaps that the spec names.
    - reason: ApplyFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Ready' && c.status == 'False' && c.?reason.orValue('') in ['ReconciliationFailed', 'PruneFailed']
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      since: >-
        (object.status.?history.orValue([]).map(h, h.lastReconciledStatus == 'ReconciliationSucceeded',
          timestamp(h.?lastReconciled.orValue(h.firstReconciled)))
        + [timestamp(object.status.?history[?0].firstReconciled.orValue(object.metadata.creationTimestamp))]).max()
      message: Flux cannot apply or prune the objects
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
        - >-
          object.?status.?lastAttemptedRevision.hasValue()
          ? 'revision ' + string(object.status.lastAttemptedRevision) : ''
      advice:
        - Correct the object that the error names, or the right, CRD or webhook that it needs.
        - An object whose immutable field has changed must be deleted and made anew.
    - reason: HealthCheckFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Ready' && c.status == 'False' && c.?reason.orValue('') == 'HealthCheckFailed'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      since: >-
        (object.status.?history.orValue([]).map(h, h.lastReconciledStatus == 'ReconciliationSucceeded',
          timestamp(h.?lastReconciled.orValue(h.firstReconciled)))
        + [timestamp(object.status.?history[?0].firstReconciled.orValue(object.metadata.creationTimestamp))]).max()
      message: the objects were applied, but do not become healthy
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
        - >-
          object.?status.?lastAttemptedRevision.hasValue()
          ? 'revision ' + string(object.status.lastAttemptedRevision) : ''
      advice:
        - Diagnose the object that the error names. If it is only slow, raise `spec.timeout`.
    - reason: DependencyNotReady
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Ready' && c.status == 'False' && c.?reason.orValue('') == 'DependencyNotReady'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      since: >-
        object.status.conditions.filter(c, c.type == 'Ready')
        .map(c, has(c.lastTransitionTime) ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: it waits for another Kustomization
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
      advice:
        - Fix the dependency, or correct `spec.dependsOn`. This one then goes on by itself.

    - reason: RetryingAfterFailure
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'Unknown')
        && object.status.?history[?0].lastReconciledStatus.orValue('ReconciliationSucceeded') != 'ReconciliationSucceeded'
        && object.status.history[0].?metadata.revision == object.status.?lastAttemptedRevision
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      since: >-
        (object.status.?history.orValue([]).map(h, h.lastReconciledStatus == 'ReconciliationSucceeded',
          timestamp(h.?lastReconciled.orValue(h.firstReconciled)))
        + [timestamp(object.status.?history[?0].firstReconciled.orValue(object.metadata.creationTimestamp))]).max()
      message: Flux is trying a revision again that has failed before
      evidence:
        - >-
          'the last try ended as ' + object.status.history[0].lastReconciledStatus
      advice:
        - Flux clears the error during a try. `flux events --for Kustomization/$(name) -n $(namespace)` shows the last one.
  healthy: >-
    object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    || object.?spec.?suspend.orValue(false) || has(object.metadata.deletionTimestamp)
