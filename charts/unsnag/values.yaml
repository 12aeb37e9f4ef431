# What unsnag may do in each area: None, Observe or Repair. With `namespaces`, this decides its RBAC.
access:
  # DaemonSets and Deployments. Repair can patch DaemonSets, and create and evict pods.
  workloads: Observe
  # With `workloads: Repair`, lets `rollout.onFailure: Restore` put an old pod back. That is the right to create pods
  # that run, and admission cannot confine it fully: read docs/security.md first.
  restorePods: false
  # KubeFleet placements. They are cluster-scoped, so this grants nothing while `namespaces` is set.
  placements: Observe
  # The next three read Secrets. RBAC cannot narrow Secrets by type, so turning one on grants
  # EVERY Secret in `namespaces`, or in the whole cluster while that is empty.
  greenhouse: None
  bootstrap: None
  controlPlanes: None

# Runbooks to install, by name, each with just the rights that it needs. `access` is Observe or Repair, or None,
# which removes one under --reuse-values.
runbooks: {}
  # # From the library in files/runbooks.
  # helm-release-retries: {access: Repair}
  # # Your own.
  # stuck-widget:
  #   access: Repair
  #   # The kind's plural, for RBAC.
  #   resource: widgets
  #   # Or Cluster, which grants nothing while `namespaces` is set.
  #   scope: Namespaced
  #   relatedResources: {ends: endpoints}   # by `as`, only where the plural is not regular
  #   spec: {target: {apiVersion: example.com/v1, kind: Widget}, causes: [...], repair: {...}}

# RemediationPolicies to install, by name. `enabled: false` removes one under --reuse-values.
policies: {}
  # observe:
  #   spec:
  #     rules: [{problem: RolloutBlocked}]
# The same for MultiClusterPolicies. They need `clusters.sources`.
multiClusterPolicies: {}

# The namespaces in which to watch targets. Empty means all.
namespaces: []

clusters:
  # Makes this cluster a hub, and says where to find its managed clusters: cluster-api, greenhouse, argo-cd or secret.
  sources: []
  # The namespaces of those objects. Any source grants EVERY Secret there. Empty means the same as `namespaces`.
  namespaces: []

# Install no operator: only a ServiceAccount, its rights and its admission policies, for an unsnag that runs elsewhere.
# `access`, `runbooks` and `namespaces` decide the rights.
accessOnly: false

# Watch and repair targets in another cluster, such as a Supervisor. Policies and records stay in this one.
# That kubeconfig's own rights then count, and `access` and `runbooks` grant nothing here.
targetKubeconfig:
  # A Secret in the release's namespace.
  secretName: ""
  key: kubeconfig

prometheus:
  # Where a policy's rollout.metrics are asked, such as http://prometheus.monitoring:9090.
  url: ""
  # A Secret in the release's namespace, whose key `headers` holds one `Name: value` on each line.
  secretName: ""

notifications:
  # A Secret in the release's namespace, whose key `url` holds a webhook's URL, such as Slack's.
  secretName: ""
  # slack, teams, google-chat or discord.
  format: slack

image:
  # With its registry, or that of a mirror.
  repository: unsnag
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:0f3c..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 1
podDisruptionBudget:
  enabled: false

# ValidatingAdmissionPolicies that confine the ServiceAccount to what its actions need, and guard approvals.
admissionPolicies:
  enabled: true

crds:
  # They are upgraded with the chart and kept on uninstall. Turn this off for a second install.
  install: true

serviceAccount:
  annotations: {}

# Closed records are pruned past either bound, once no budget counts them.
records:
  # keepClosed: 500   # the default is 200, and 10 more for each managed cluster
  keepClosedFor: 168h

log:
  level: info
  format: text

metrics:
  # It also serves the probes.
  port: 8080
  serviceMonitor:
    enabled: false
    interval: 60s
    labels: {}
  # A PrometheusRule.
  alerts:
    enabled: false
    # Where the alerts link to: the URL of docs/on-call.md in your copy of the repository.
    manualUrl: ""
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# See docs/sizing.md.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 512Mi

# Lets the pod start and work while the CNI is down. It then takes `metrics.port` on its node.
hostNetwork: false
# Empty uses the cluster's DNS, with or without hostNetwork. Default uses the node's.
dnsPolicy: ""
# More environment variables, as a container's `env` lists them.
extraEnv: []

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty spreads replicas over nodes where it can.
topologySpreadConstraints: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# The image names its own user, and OpenShift assigns another.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
