# Judged at 2026-03-10T12:00:00Z. Made up, unless marked as a capture.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: bad-build
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: BuildFailed
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: BuildFailed
      message: 'kustomize build failed: accumulating resources: open apps/shop.yaml: no such file or directory'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: immutable
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: ApplyFailed
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: ReconciliationFailed
      message: 'Deployment/shop/web dry-run failed (Invalid): spec.selector: field is immutable'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
  history:
    - digest: sha256:9b1c
      firstReconciled: '2026-03-10T09:00:00Z'
      lastReconciled: '2026-03-10T11:58:00Z'
      lastReconciledStatus: ReconciliationFailed
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: no-history
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: ApplyFailed
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: ReconciliationFailed
      message: 'Deployment/shop/web dry-run failed (Invalid): spec.selector: field is immutable'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: unhealthy
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: HealthCheckFailed
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: HealthCheckFailed
      message: 'health check failed after 5m0s: timeout waiting for: [Deployment/shop/web status: ''InProgress'']'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
  history:
    - digest: sha256:9b1c
      firstReconciled: '2026-03-10T09:00:00Z'
      lastReconciled: '2026-03-10T11:58:00Z'
      lastReconciledStatus: HealthCheckFailed
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: no-source
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: SourceUnavailable
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: -1
  conditions:
    - type: Ready
      status: 'False'
      reason: ArtifactFailed
      message: GitRepository.source.toolkit.fluxcd.io "fleet" not found
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: waits-for-hours
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: DependencyNotReady
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 2
  conditions:
    - type: Ready
      status: 'False'
      reason: DependencyNotReady
      message: dependency 'flux-system/infra' is not ready
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: denied
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: Stalled
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  conditions:
    - type: Stalled
      status: 'True'
      reason: AccessDenied
      message: cross-namespace references have been blocked
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: AccessDenied
      message: cross-namespace references have been blocked
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: new
  namespace: flux-system
  creationTimestamp: '2026-03-10T11:58:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: waits-briefly
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 2
  conditions:
    - type: Ready
      status: 'False'
      reason: DependencyNotReady
      message: dependency 'flux-system/infra' is not ready
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: first-failure
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: ReconciliationFailed
      message: 'Deployment/shop/web dry-run failed (Invalid): spec.selector: field is immutable'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
  history:
    - digest: sha256:9b1c
      firstReconciled: '2026-03-10T11:58:00Z'
      lastReconciled: '2026-03-10T11:58:00Z'
      lastReconciledStatus: ReconciliationFailed
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: suspended
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
  suspend: true
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: BuildFailed
      message: 'kustomize build failed: accumulating resources: open apps/shop.yaml: no such file or directory'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: spec-just-changed
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 3
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 1
  lastAttemptedRevision: main@sha1:4f2a9c1
  conditions:
    - type: Reconciling
      status: 'True'
      reason: ProgressingWithRetry
      message: Detecting drift for revision main@sha1:4f2a9c1 with a timeout of 9m30s
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Ready
      status: 'False'
      reason: BuildFailed
      message: 'kustomize build failed: accumulating resources: open apps/shop.yaml: no such file or directory'
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: reconciling
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  conditions:
    - type: Reconciling
      status: 'True'
      reason: Progressing
      message: Running health checks
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Ready
      status: Unknown
      reason: Progressing
      message: Reconciliation in progress
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: ready
  namespace: flux-system
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: fleet
status:
  observedGeneration: 2
  conditions:
    - type: Ready
      status: 'True'
      reason: ReconciliationSucceeded
      message: 'Applied revision: main@sha1:4f2a9c1'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2

---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: in-a-retry, namespace: flux-system, generation: 1, creationTimestamp: "2026-01-01T00:00:00Z", annotations: {unsnag.dev/expect: RetryingAfterFailure}}
status:
  lastAttemptedRevision: main@sha1:b2
  conditions: [{type: Ready, status: Unknown, reason: Progressing, observedGeneration: 1, lastTransitionTime: "2026-03-10T11:59:00Z"}]
  history:
    - {lastReconciledStatus: HealthCheckFailed, firstReconciled: "2026-03-10T09:00:00Z", lastReconciled: "2026-03-10T11:59:00Z", metadata: {revision: "main@sha1:b2"}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: trying-the-fix, namespace: flux-system, generation: 1, creationTimestamp: "2026-01-01T00:00:00Z", annotations: {unsnag.dev/expect: none}}
status:
  lastAttemptedRevision: main@sha1:b2
  conditions: [{type: Ready, status: Unknown, reason: Progressing, observedGeneration: 1, lastTransitionTime: "2026-03-10T11:59:00Z"}]
  history:
    - {lastReconciledStatus: HealthCheckFailed, firstReconciled: "2026-03-10T09:00:00Z", lastReconciled: "2026-03-10T11:59:00Z", metadata: {revision: "main@sha1:a1"}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: old-failure-just-back, namespace: flux-system, generation: 1, creationTimestamp: "2026-01-01T00:00:00Z", annotations: {unsnag.dev/expect: none}}
status:
  lastAttemptedRevision: main@sha1:b2
  conditions: [{type: Ready, status: "False", reason: HealthCheckFailed, observedGeneration: 1, lastTransitionTime: "2026-03-10T11:59:00Z"}]
  history:
    - {lastReconciledStatus: HealthCheckFailed, firstReconciled: "2026-03-10T09:00:00Z", lastReconciled: "2026-03-10T11:59:00Z", metadata: {revision: "main@sha1:b2"}}
    - {lastReconciledStatus: ReconciliationSucceeded, firstReconciled: "2026-03-10T09:30:00Z", lastReconciled: "2026-03-10T11:57:00Z", metadata: {revision: "main@sha1:b2"}}
