# The chart comes from your copy of this repository, and the policies from your own.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: unsnag
  namespace: argocd
spec:
  project: default
  destination: {server: https://kubernetes.default.svc, namespace: unsnag}
  source:
    repoURL: https://git.example.com/platform/unsnag.git
    targetRevision: main
    path: charts/unsnag
    helm:
      valuesObject:
        image: {repository: registry.example.com/unsnag}
        access: {workloads: Repair}
  syncPolicy:
    automated: {prune: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: unsnag-policies
  namespace: argocd
  annotations:
    # Keeps the CRD's defaults from showing as differences.
    argocd.argoproj.io/compare-options: ServerSideDiff=true
spec:
  project: default
  destination: {server: https://kubernetes.default.svc}
  source:
    repoURL: https://git.example.com/platform/clusters.git
    targetRevision: main
    path: policies
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry: {limit: 5}
