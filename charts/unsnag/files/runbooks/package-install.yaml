# yaml-language-server: $schema=../schemas/runbook.json
# Checked against kapp-controller 0.53.1. A PackageInstall goes back to Reconciling for each retry, and the causes hold
# through that if it keeps `usefulErrorMessage`. Releases since early 2022 clear it, and a retry then looks like any
# other reconcile. Its conditions have no times, so only a new one gets patience.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: package-install
  annotations:
    unsnag.dev/resource: packageinstalls
    unsnag.dev/scope: Namespaced
spec:
  target: {apiVersion: packaging.carvel.dev/v1alpha1, kind: PackageInstall}
  causes:
    - reason: MissingReference
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type in ['ReconcileFailed', 'Reconciling'])
        && object.status.?usefulErrorMessage.orValue('')
          .matches('(secrets|configmaps|serviceaccounts) "[^"]+" not found')
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      since: object.metadata.creationTimestamp
      message: the package needs a Secret, ConfigMap or ServiceAccount that does not exist
      evidence:
        - object.status.?usefulErrorMessage.orValue('')
      advice:
        - Create it, or correct the reference in the PackageInstall.
    - reason: BundleFetchFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type in ['ReconcileFailed', 'Reconciling'])
        && object.status.?usefulErrorMessage.orValue('').matches('(vendir|imgpkg): Error')
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      message: the package's bundle cannot be fetched
      evidence:
        - object.status.?usefulErrorMessage.orValue('')
      advice:
        - >-
          Check that the bundle is in the registry, and that kapp-controller can reach it, trusts it and has
          credentials.
    - reason: TemplateFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type in ['ReconcileFailed', 'Reconciling'])
        && object.status.?usefulErrorMessage.orValue('').matches('(ytt|kbld|helm|sops): Error')
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      message: the package's templates cannot be rendered
      evidence:
        - object.status.?usefulErrorMessage.orValue('')
      advice:
        - Correct the values or overlays. `kctrl package available get`, with `--values-schema`, lists those of a version.
    - reason: ResourceNotReady
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type in ['ReconcileFailed', 'Reconciling'])
        && object.status.?usefulErrorMessage.orValue('').matches('kapp: Error: (Timed out waiting|waiting on)')
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      since: object.metadata.creationTimestamp
      message: kapp gave up waiting for a resource of the package
      evidence:
        - object.status.?usefulErrorMessage.orValue('')
      advice:
        - Diagnose the resource that the error names.
    - reason: ApplyRefused
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type in ['ReconcileFailed', 'Reconciling'])
        && object.status.?usefulErrorMessage.orValue('').contains('kapp: Error')
        && !object.status.?usefulErrorMessage.orValue('').matches('kapp: Error: (Timed out waiting|waiting on)')
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      message: kapp cannot apply the package's resources
      evidence:
        - object.status.?usefulErrorMessage.orValue('')
      advice:
        - Correct the resource that the error names, or the right, CRD or webhook that it needs.
        - An ownership error means that another app has the same resource. Leave it out of one of the two.
    - reason: PackageNotFound
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'ReconcileFailed'
          && c.?message.orValue('').matches('^Package .* not found|details: all=0'))
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      since: object.metadata.creationTimestamp
      message: kapp-controller knows no Package of that name
      evidence:
        - object.status.conditions.filter(c, c.type == 'ReconcileFailed').map(c, c.?message.orValue(''))
      advice:
        - See that its PackageRepository reconciles, or correct `spec.packageRef.refName`.
    - reason: VersionRefused
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'ReconcileFailed'
          && (c.?message.orValue('').matches('at least one version.*details: all=[1-9]')
            || object.status.?usefulErrorMessage.orValue('').startsWith('Stopped installing')))
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      since: object.metadata.creationTimestamp
      message: kapp-controller finds no version of the package that it may install
      evidence:
        - >-
          object.status.?usefulErrorMessage.orValue('') != '' ? [object.status.usefulErrorMessage]
          : object.status.conditions.filter(c, c.type == 'ReconcileFailed').map(c, c.?message.orValue(''))
      advice:
        - >-
          Compare the constraint with `kctrl package available list`. A downgrade needs the annotation
          `packaging.carvel.dev/downgradable`.
    - reason: DeleteFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'DeleteFailed')
        && has(object.metadata.deletionTimestamp)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      since: object.metadata.deletionTimestamp
      message: the package cannot be removed
      evidence:
        - >-
          object.status.?usefulErrorMessage.orValue('') != '' ? [object.status.usefulErrorMessage]
          : object.status.conditions.filter(c, c.type == 'DeleteFailed').map(c, c.?message.orValue(''))
      advice:
        - >-
          If its ServiceAccount or rights were deleted first, put them back. `spec.noopDelete` gives up, and leaves
          the resources behind.
    # Whatever none of the above explains.
    - reason: ReconcileFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'ReconcileFailed'
          || (c.type == 'Reconciling' && object.status.?usefulErrorMessage.orValue('') != ''))
        && !object.status.conditions.exists(c,
          c.?message.orValue('').matches('^Package .* not found|at least one version.*details: all='))
        && !object.status.?usefulErrorMessage.orValue('').matches(
          '(vendir|imgpkg|ytt|kbld|helm|sops|kapp): Error|^Stopped installing'
          + '|(secrets|configmaps|serviceaccounts) "[^"]+" not found')
        && object.status.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0)
        && !object.?spec.?paused.orValue(false) && !object.?spec.?canceled.orValue(false)
      since: object.metadata.creationTimestamp
      message: the package fails to reconcile
      evidence:
        - >-
          object.status.?usefulErrorMessage.orValue('') != '' ? [object.status.usefulErrorMessage]
          : object.status.conditions.filter(c, c.type == 'ReconcileFailed').map(c, c.?message.orValue(''))
      advice:
        - >-
          `kctrl package installed status -i $(name) -n $(namespace)` shows the step that fails.

  healthy: >-
    object.?status.?conditions.orValue([]).exists(c, c.type == 'ReconcileSucceeded')
    || object.?spec.?paused.orValue(false) || object.?spec.?canceled.orValue(false)
