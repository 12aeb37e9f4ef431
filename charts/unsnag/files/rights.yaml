# What each area needs. Repair adds to Observe. Rules under `cluster` are for cluster-scoped kinds.
# `requiredFor` names what cannot do without a rule: Diagnose, an action, or Repair for any action. The operator asks for
# those rights, and a policy that lacks one is not Ready. It polls what it may not watch.
# Each Repair has Leases, to show that it looks after its changes, and to see the claim of `unsnag fix`.
workloads:
  Observe:
    namespaced:
      - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [get, list, watch]}
      - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch], requiredFor: [Diagnose]}
      - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
      - {apiGroups: [""], resources: [pods], verbs: [list, watch], requiredFor: [Diagnose]}
      - {apiGroups: [""], resources: [events, persistentvolumeclaims], verbs: [list, watch]}
      - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
      - {apiGroups: [""], resources: [services], verbs: [list]}
      - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch], requiredFor: [Repair]}
    cluster:
      - {apiGroups: [""], resources: [nodes], verbs: [list, watch], requiredFor: [Repair]}
      - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch]}
      - {apiGroups: [storage.k8s.io], resources: [storageclasses, volumeattachments], verbs: [list]}
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
  Repair:
    namespaced:
      - {apiGroups: [apps], resources: [daemonsets], verbs: [patch], requiredFor: [RollingUpdate]}
      - {apiGroups: [""], resources: [pods], verbs: [create, delete], requiredFor: [Repair]}
      - {apiGroups: [""], resources: [pods/eviction], verbs: [create], requiredFor: [ReplacePods]}
      - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
      - {apiGroups: [""], resources: [serviceaccounts, configmaps, persistentvolumeclaims], verbs: [get]}
      - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create], requiredFor: [ReplacePods]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, patch, delete]}
    cluster:
      - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get]}
greenhouse:
  Observe:
    namespaced:
      - {apiGroups: [greenhouse.sap], resources: [clusters], verbs: [get, list, watch]}
      - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  Repair:
    namespaced:
      - {apiGroups: [greenhouse.sap], resources: [clusters/status], verbs: [patch], requiredFor: [Repair]}
      - {apiGroups: [""], resources: [secrets], verbs: [patch], requiredFor: [RegenerateKubeconfig]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete]}
bootstrap:
  Observe:
    namespaced:
      - {apiGroups: [run.tanzu.vmware.com], resources: [clusterbootstraps], verbs: [get, list, watch]}
      - {apiGroups: [""], resources: [secrets], verbs: [get], requiredFor: [Diagnose]}
      - {apiGroups: [""], resources: [configmaps], verbs: [get]}
      - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get], requiredFor: [Repair]}
      - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list], requiredFor: [Repair]}
      - {apiGroups: [packaging.carvel.dev], resources: [packageinstalls], verbs: [get]}
      - {apiGroups: [kappctrl.k14s.io], resources: [apps], verbs: [get]}
  Repair:
    namespaced:
      - {apiGroups: [packaging.carvel.dev], resources: [packageinstalls], verbs: [patch]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete]}
placements:
  Observe:
    cluster:
      - {apiGroups: [placement.kubernetes-fleet.io], resources: [clusterresourceplacements, resourceplacements], verbs: [get, list, watch]}
      - apiGroups: [placement.kubernetes-fleet.io]
        resources: [clusterschedulingpolicysnapshots, clusterresourcesnapshots, clusterresourcebindings, works]
        verbs: [list]
        requiredFor: [Diagnose]
      - apiGroups: [placement.kubernetes-fleet.io]
        resources: [schedulingpolicysnapshots, resourcesnapshots, resourcebindings, stagedupdateruns, clusterstagedupdateruns]
        verbs: [list]
      - {apiGroups: [cluster.kubernetes-fleet.io], resources: [memberclusters], verbs: [list], requiredFor: [Diagnose]}
      - {apiGroups: [""], resources: [events], verbs: [create]}
  Repair:
    cluster:
      - {apiGroups: [placement.kubernetes-fleet.io], resources: [works], verbs: [patch], requiredFor: [RetryWork]}
      - {apiGroups: [placement.kubernetes-fleet.io], resources: [clusterresourcebindings], verbs: [patch], requiredFor: [ResyncBinding, WidenRollout]}
      - {apiGroups: [placement.kubernetes-fleet.io], resources: [clusterresourceplacements], verbs: [patch], requiredFor: [WidenRollout]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete]}
controlPlanes:
  Observe:
    namespaced:
      - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, list, watch]}
      - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list], requiredFor: [Diagnose]}
      - {apiGroups: [cluster.x-k8s.io], resources: [machinehealthchecks], verbs: [list]}
      - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kubeadmcontrolplanes], verbs: [get], requiredFor: [Diagnose]}
      - {apiGroups: [bootstrap.cluster.x-k8s.io], resources: [kubeadmconfigs], verbs: [get]}
      - {apiGroups: [""], resources: [secrets], verbs: [get], requiredFor: [Diagnose]}
      - {apiGroups: [""], resources: [services], verbs: [get]}
  Repair:
    namespaced:
      - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kubeadmcontrolplanes], verbs: [patch], requiredFor: [Repair]}
      - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [delete], requiredFor: [Repair]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete]}
