# yaml-language-server: $schema=../schemas/runbook.json
# Checked against helm-controller 1.6.3, and run against 1.5.5. Once a release has used up its retries, Flux tries again
# only for a new spec, chart or values. Fixing anything else, such as a quota or a webhook, leaves it stalled.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: helm-release-retries
  annotations:
    unsnag.dev/resource: helmreleases
    unsnag.dev/scope: Namespaced
spec:
  target: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease}
  causes:
    - reason: RetriesExceeded
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Stalled' && c.status == 'True' && c.?reason.orValue('') == 'RetriesExceeded'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      message: Flux has stopped retrying the release
      evidence:
        - object.status.conditions.filter(c, c.type == 'Stalled').map(c, c.?message.orValue(''))
        - >-
          object.status.conditions.filter(c, c.type in ['Released', 'TestSuccess'] && c.status == 'False')
          .map(c, c.?message.orValue(''))
        - object.status.conditions.filter(c, c.type == 'Remediated').map(c, c.?message.orValue(''))
      advice:
        - Fix what made the release fail first, or the next try fails in the same way.
        - Then `flux reconcile helmrelease $(name) -n $(namespace) --reset` asks for another try, as the repair does.
    # A failed install that is tried again counts as an upgrade, and can end here.
    - reason: MissingRollbackTarget
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Stalled' && c.status == 'True' && c.?reason.orValue('') == 'MissingRollbackTarget'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      message: the upgrade failed, and Flux has stopped because there is no good release to roll back to
      evidence:
        - object.status.conditions.filter(c, c.type == 'Stalled').map(c, c.?message.orValue(''))
        - >-
          object.status.conditions.filter(c, c.type in ['Released', 'TestSuccess'] && c.status == 'False')
          .map(c, c.?message.orValue(''))
      advice:
        - Fix what made the release fail first, or the next try fails in the same way.
        - Then `flux reconcile helmrelease $(name) -n $(namespace) --reset` asks for another try, as the repair does.
    # Under the strategy RetryOnFailure, Flux never gives up, and so never says Stalled.
    - reason: RetryingAfterFailure
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Released' && c.status == 'False'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && (object.status.conditions.exists(c, c.type == 'Reconciling' && c.?message.orValue('').startsWith('retrying after'))
          || object.?spec[?object.status.?lastAttemptedReleaseAction.orValue('')].strategy.name.orValue('') == 'RetryOnFailure')
        && !object.?spec.?suspend.orValue(false) && !has(object.metadata.deletionTimestamp)
      message: the release has failed, and Flux keeps trying it again
      evidence:
        - object.status.conditions.filter(c, c.type == 'Released').map(c, c.?message.orValue(''))
      advice:
        - Fix what makes the release fail. Flux then goes on by itself.
  healthy: >-
    object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    || object.?spec.?suspend.orValue(false) || has(object.metadata.deletionTimestamp)
  progress: >-
    string(object.metadata.?generation.orValue(0))
    + ' ' + object.?status.?lastAttemptedRevision.orValue('')
    + ' ' + object.?status.?lastAttemptedConfigDigest.orValue('')
  repair:
    description: Ask Flux to try the release again
    unless:
      - when: "!object.?status.?conditions.orValue([]).exists(c, c.type == 'Stalled' && c.status == 'True')"
        message: Flux has not given up, and tries again by itself
      - when: object.?spec.?upgrade.?remediation.?strategy.orValue('') == 'uninstall'
        message: Flux would uninstall the release if the upgrade failed again
    # Flux resets its count of failures only when the two values are equal.
    set:
      - {path: /metadata/annotations/reconcile.fluxcd.io~1resetAt, value: string(now)}
      - {path: /metadata/annotations/reconcile.fluxcd.io~1requestedAt, value: string(now)}
    # A try cannot be taken back, and Flux would read older values as one more request.
    undo: Never
    verify: >-
      object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
