# Judged at 2026-03-10T12:00:00Z. Made up, unless marked as a capture.
# A capture from helm-controller 1.5.5, trimmed and with its times moved.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: '2026-03-10T10:59:56+00:00'
    reconcile.fluxcd.io/resetAt: '2026-03-10T10:59:56+00:00'
    unsnag.dev/expect: none
  creationTimestamp: '2026-03-10T10:56:48Z'
  finalizers:
    - finalizers.fluxcd.io
  generation: 1
  name: cured
  namespace: apps
spec:
  chart:
    spec:
      chart: shop
      reconcileStrategy: ChartVersion
      sourceRef:
        kind: HelmRepository
        name: local
      version: '*'
  interval: 15s
  timeout: 30s
status:
  conditions:
    - lastTransitionTime: '2026-03-10T10:59:56Z'
      message: Helm upgrade succeeded for release apps/install.v2 with chart shop@1.0.0
      observedGeneration: 1
      reason: UpgradeSucceeded
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-03-10T10:59:56Z'
      message: Helm upgrade succeeded for release apps/install.v2 with chart shop@1.0.0
      observedGeneration: 1
      reason: UpgradeSucceeded
      status: 'True'
      type: Released
  helmChart: apps/apps-install
  lastAttemptedConfigDigest: sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  lastAttemptedGeneration: 1
  lastAttemptedReleaseAction: upgrade
  lastAttemptedReleaseActionDuration: 435.789247ms
  lastAttemptedRevision: 1.0.0
  lastHandledReconcileAt: '2026-03-10T10:59:56+00:00'
  lastHandledResetAt: '2026-03-10T10:59:56+00:00'
  observedGeneration: 1
  storageNamespace: apps
---
# A capture from helm-controller 1.5.5, trimmed and with its times moved.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    unsnag.dev/expect: RetriesExceeded
  creationTimestamp: '2026-03-10T10:59:12Z'
  finalizers:
    - finalizers.fluxcd.io
  generation: 1
  name: install-over-quota
  namespace: apps
spec:
  chart:
    spec:
      chart: shop
      reconcileStrategy: ChartVersion
      sourceRef:
        kind: HelmRepository
        name: local
      version: '*'
  interval: 15s
  timeout: 30s
status:
  conditions:
    - lastTransitionTime: '2026-03-10T10:59:15Z'
      message: Failed to install after 1 attempt(s)
      observedGeneration: 1
      reason: RetriesExceeded
      status: 'True'
      type: Stalled
    - lastTransitionTime: '2026-03-10T10:59:15Z'
      message: 'Helm install failed for release apps/install with chart shop@1.0.0: server-side apply failed for object
        apps/install-0 /v1, Kind=ConfigMap: configmaps "install-0" is forbidden: exceeded quota: q, requested: configmaps=1,
        used: configmaps=2, limited: configmaps=2'
      observedGeneration: 1
      reason: InstallFailed
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-03-10T10:59:15Z'
      message: 'Helm install failed for release apps/install with chart shop@1.0.0: server-side apply failed for object
        apps/install-0 /v1, Kind=ConfigMap: configmaps "install-0" is forbidden: exceeded quota: q, requested: configmaps=1,
        used: configmaps=2, limited: configmaps=2'
      observedGeneration: 1
      reason: InstallFailed
      status: 'False'
      type: Released
  failures: 1
  helmChart: apps/apps-install
  installFailures: 1
  lastAttemptedConfigDigest: sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  lastAttemptedGeneration: 1
  lastAttemptedReleaseAction: install
  lastAttemptedReleaseActionDuration: 1.131168899s
  lastAttemptedRevision: 1.0.0
  observedGeneration: 1
  storageNamespace: apps
---
# A capture from helm-controller 1.5.5, trimmed and with its times moved.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: '2026-03-10T10:59:30+00:00'
    reconcile.fluxcd.io/resetAt: '2026-03-10T10:59:30+00:00'
    unsnag.dev/expect: MissingRollbackTarget
  creationTimestamp: '2026-03-10T10:58:10Z'
  finalizers:
    - finalizers.fluxcd.io
  generation: 1
  name: no-good-release
  namespace: apps
spec:
  chart:
    spec:
      chart: shop
      reconcileStrategy: ChartVersion
      sourceRef:
        kind: HelmRepository
        name: local
      version: '*'
  interval: 15s
  timeout: 30s
  upgrade:
    remediation:
      retries: 1
status:
  conditions:
    - lastTransitionTime: '2026-03-10T10:59:30Z'
      message: 'Failed to perform remediation: missing target release for rollback: cannot remediate failed release'
      observedGeneration: 1
      reason: MissingRollbackTarget
      status: 'True'
      type: Stalled
    - lastTransitionTime: '2026-03-10T10:59:30Z'
      message: 'Helm upgrade failed for release apps/no-target with chart shop@1.0.0: failed to create resource: server-side
        apply failed for object apps/no-target-0 /v1, Kind=ConfigMap: configmaps "no-target-0" is forbidden: exceeded
        quota: q, requested: configmaps=1, used: configmaps=2, limited: configmaps=2'
      observedGeneration: 1
      reason: UpgradeFailed
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-03-10T10:59:30Z'
      message: 'Helm upgrade failed for release apps/no-target with chart shop@1.0.0: failed to create resource: server-side
        apply failed for object apps/no-target-0 /v1, Kind=ConfigMap: configmaps "no-target-0" is forbidden: exceeded
        quota: q, requested: configmaps=1, used: configmaps=2, limited: configmaps=2'
      observedGeneration: 1
      reason: UpgradeFailed
      status: 'False'
      type: Released
  failures: 1
  helmChart: apps/apps-no-target
  lastAttemptedConfigDigest: sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  lastAttemptedGeneration: 1
  lastAttemptedReleaseAction: upgrade
  lastAttemptedReleaseActionDuration: 590.213823ms
  lastAttemptedRevision: 1.0.0
  lastHandledReconcileAt: '2026-03-10T10:59:30+00:00'
  lastHandledResetAt: '2026-03-10T10:59:30+00:00'
  observedGeneration: 1
  storageNamespace: apps
  upgradeFailures: 1
---
# A capture from helm-controller 1.5.5, trimmed and with its times moved.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    unsnag.dev/expect: RetriesExceeded
  creationTimestamp: '2026-03-10T10:59:02Z'
  finalizers:
    - finalizers.fluxcd.io
  generation: 2
  name: rolled-back
  namespace: apps
spec:
  chart:
    spec:
      chart: shop
      reconcileStrategy: ChartVersion
      sourceRef:
        kind: HelmRepository
        name: local
      version: '*'
  interval: 15s
  timeout: 30s
  upgrade:
    remediation:
      retries: 1
  values:
    count: 2
status:
  conditions:
    - lastTransitionTime: '2026-03-10T10:59:26Z'
      message: Failed to upgrade after 2 attempt(s)
      observedGeneration: 2
      reason: RetriesExceeded
      status: 'True'
      type: Stalled
    - lastTransitionTime: '2026-03-10T10:59:26Z'
      message: Helm rollback to previous release apps/upgrade.v3 with chart shop@1.0.0 succeeded
      observedGeneration: 2
      reason: RollbackSucceeded
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-03-10T10:59:14Z'
      message: 'Helm upgrade failed for release apps/upgrade with chart shop@1.0.0: failed to create resource: server-side
        apply failed for object apps/upgrade-1 /v1, Kind=ConfigMap: configmaps "upgrade-1" is forbidden: exceeded
        quota: q, requested: configmaps=1, used: configmaps=2, limited: configmaps=2'
      observedGeneration: 2
      reason: UpgradeFailed
      status: 'False'
      type: Released
    - lastTransitionTime: '2026-03-10T10:59:26Z'
      message: Helm rollback to previous release apps/upgrade.v3 with chart shop@1.0.0 succeeded
      observedGeneration: 2
      reason: RollbackSucceeded
      status: 'True'
      type: Remediated
  failures: 2
  helmChart: apps/apps-upgrade
  lastAttemptedConfigDigest: sha256:7bac009be9f3dfb2f2d2625c39bb3bf725f16d22c85ca4840b09fe5a5e27a386
  lastAttemptedGeneration: 2
  lastAttemptedReleaseAction: upgrade
  lastAttemptedReleaseActionDuration: 324.272756ms
  lastAttemptedRevision: 1.0.0
  observedGeneration: 2
  storageNamespace: apps
  upgradeFailures: 2
---
# A capture from helm-controller 1.5.5, trimmed and with its times moved.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    unsnag.dev/expect: none
  creationTimestamp: '2026-03-10T10:56:18Z'
  finalizers:
    - finalizers.fluxcd.io
  generation: 3
  name: suspended-while-stalled
  namespace: apps
spec:
  chart:
    spec:
      chart: shop
      reconcileStrategy: ChartVersion
      sourceRef:
        kind: HelmRepository
        name: local
      version: '*'
  interval: 15s
  suspend: true
  timeout: 30s
  upgrade:
    remediation:
      strategy: uninstall
  values:
    count: 2
status:
  conditions:
    - lastTransitionTime: '2026-03-10T10:56:31Z'
      message: Failed to upgrade after 1 attempt(s)
      observedGeneration: 2
      reason: RetriesExceeded
      status: 'True'
      type: Stalled
    - lastTransitionTime: '2026-03-10T10:56:31Z'
      message: 'Helm upgrade failed for release apps/risky with chart shop@1.0.0: failed to create resource: server-side
        apply failed for object apps/risky-1 /v1, Kind=ConfigMap: configmaps "risky-1" is forbidden: exceeded quota:
        q, requested: configmaps=1, used: configmaps=2, limited: configmaps=2'
      observedGeneration: 2
      reason: UpgradeFailed
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-03-10T10:56:31Z'
      message: 'Helm upgrade failed for release apps/risky with chart shop@1.0.0: failed to create resource: server-side
        apply failed for object apps/risky-1 /v1, Kind=ConfigMap: configmaps "risky-1" is forbidden: exceeded quota:
        q, requested: configmaps=1, used: configmaps=2, limited: configmaps=2'
      observedGeneration: 2
      reason: UpgradeFailed
      status: 'False'
      type: Released
  failures: 1
  helmChart: apps/apps-risky
  lastAttemptedConfigDigest: sha256:7bac009be9f3dfb2f2d2625c39bb3bf725f16d22c85ca4840b09fe5a5e27a386
  lastAttemptedGeneration: 2
  lastAttemptedReleaseAction: upgrade
  lastAttemptedReleaseActionDuration: 1.680534691s
  lastAttemptedRevision: 1.0.0
  observedGeneration: 3
  storageNamespace: apps
  upgradeFailures: 1
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: timed-out
  namespace: apps
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: RetriesExceeded
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
status:
  observedGeneration: 2
  lastAttemptedRevision: 1.4.0
  conditions:
    - type: Stalled
      status: 'True'
      reason: RetriesExceeded
      message: Failed to upgrade after 1 attempt(s)
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Released
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: new
  namespace: apps
  creationTimestamp: '2026-03-10T11:58:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: unseen
  namespace: apps
  creationTimestamp: '2026-03-10T11:58:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
status:
  observedGeneration: -1
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: suspended
  namespace: apps
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
  suspend: true
status:
  observedGeneration: 2
  lastAttemptedRevision: 1.4.0
  conditions:
    - type: Stalled
      status: 'True'
      reason: RetriesExceeded
      message: Failed to upgrade after 1 attempt(s)
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Released
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: spec-just-changed
  namespace: apps
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 3
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
status:
  observedGeneration: 2
  lastAttemptedRevision: 1.4.0
  conditions:
    - type: Stalled
      status: 'True'
      reason: RetriesExceeded
      message: Failed to upgrade after 1 attempt(s)
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Released
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: being-deleted
  namespace: apps
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
  deletionTimestamp: '2026-03-10T09:00:00Z'
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
status:
  observedGeneration: 2
  lastAttemptedRevision: 1.4.0
  conditions:
    - type: Stalled
      status: 'True'
      reason: RetriesExceeded
      message: Failed to upgrade after 1 attempt(s)
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Released
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: has-retries-left
  namespace: apps
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
status:
  observedGeneration: 1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: UpgradeFailed
      message: 'Helm upgrade failed for release apps/shop with chart shop@1.4.0: context deadline exceeded'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: stalled-for-another-reason
  namespace: apps
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: shop
status:
  observedGeneration: 2
  conditions:
    - type: Stalled
      status: 'True'
      reason: AccessDenied
      message: cross-namespace references are not allowed
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2

---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: retried-for-ever, namespace: shop, generation: 2, annotations: {unsnag.dev/expect: RetryingAfterFailure}}
spec: {upgrade: {strategy: {name: RetryOnFailure}}}
status:
  lastAttemptedReleaseAction: upgrade
  conditions:
    - {type: Ready, status: Unknown, reason: Progressing, observedGeneration: 2}
    - {type: Released, status: "False", reason: UpgradeFailed, message: context deadline exceeded, observedGeneration: 2}
