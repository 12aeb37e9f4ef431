---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remediationpolicies.unsnag.dev
spec:
  group: unsnag.dev
  names:
    categories:
    - unsnag
    kind: RemediationPolicy
    plural: remediationpolicies
    shortNames:
    - rempol
    singular: remediationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Halted")].status
      name: Halted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .status.targets
      name: Targets
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A RemediationPolicy tells unsnag what to look for, where, and how far it may go to repair it.
        properties:
          spec:
            description: What unsnag looks for, where, and how far it may go to repair it.
            properties:
              controlPlane:
                default:
                  initTimeout: 25m
                description: Settings for ExtendInitTimeout.
                properties:
                  initTimeout:
                    default: 25m
                    description: How long kubeadm is to wait for the control plane. A longer value is never lowered.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              limits:
                default:
                  maxAttempts: 3
                  maxConcurrent: 1
                  maxFailed: 2
                  maxPerHour: 10
                  timeout: 10m
                description: Limits on repairs under this policy.
                properties:
                  maxAttempts:
                    default: 3
                    description: How many repairs start for one target and problem in any 24 hours.
                    format: uint32
                    maximum: 20.0
                    minimum: 1.0
                    type: integer
                  maxConcurrent:
                    default: 1
                    description: How many repairs run at once.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  maxFailed:
                    default: 2
                    description: Nothing starts while this many open records are Failed.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  maxPerHour:
                    default: 10
                    description: How many repairs start in any hour.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  timeout:
                    default: 10m
                    description: How long a repair may go without progress, on top of the time that a step is known to need.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    - message: timeout must be longer than 0s
                      rule: self.matches('[1-9]')
                type: object
              match:
                description: Which targets the policy covers. Every part given must hold.
                nullable: true
                properties:
                  names:
                    description: Globs for the target's name.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  namespaceSelector:
                    description: Labels of the target's namespace. They never match a cluster-scoped target.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only for those
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  namespaces:
                    description: Globs for the target's namespace. They never match a cluster-scoped target.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  selector:
                    description: Labels of the target.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only for those
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                type: object
              mode:
                default: Observe
                description: Observe only diagnoses. Approve repairs once a person approves the plan. Enforce repairs by itself.
                enum:
                - Observe
                - Approve
                - Enforce
                type: string
              priority:
                default: 0
                description: Of the policies that match a target's problem, the highest governs.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              rollout:
                default:
                  maxUnavailable: 1
                  soak: 30s
                description: Settings for RollingUpdate and ReplacePods.
                properties:
                  allowDeliberate:
                    description: The namespace/name of each DaemonSet or StatefulSet to roll although its OnDelete is on purpose.
                    items:
                      pattern: ^[a-z0-9-]+/[a-z0-9.-]+$
                      type: string
                    maxItems: 256
                    type: array
                  maxUnavailable:
                    default: 1
                    description: "How many pods are replaced at a time: a number, or a percentage that is rounded up."
                    maximum: 100000.0
                    minimum: 1.0
                    nullable: true
                    pattern: ^([1-9][0-9]?|100)%$
                    x-kubernetes-int-or-string: true
                  metrics:
                    description: PromQL queries that must pass before a working pod goes, and after each soak.
                    items:
                      properties:
                        name:
                          description: What records call it.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                          type: string
                        query:
                          description: It passes if it returns samples and none is 0. $(node), $(cluster), $(namespace) and $(name) are filled in.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      - query
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  onFailure:
                    description: What becomes of a node whose new pod fails. Stop leaves it so. Restore gives it a pod of the old revision.
                    enum:
                    - Stop
                    - Restore
                    - null
                    nullable: true
                    type: string
                  restoreStrategy:
                    description: Whether RollingUpdate puts OnDelete back after success. Unset, it does if a tool manages the DaemonSet.
                    nullable: true
                    type: boolean
                  skipNodes:
                    description: Labels of the nodes whose pods are left alone. No success is claimed for them.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only for those
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  soak:
                    default: 30s
                    description: How long a new pod must stay Ready to count.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  waive:
                    description: Checks to go without. Each is listed under the record's status.unchecked.
                    items:
                      enum:
                      - Probe
                      - Room
                      - UnprovenChange
                      - NodeHealth
                      - Metrics
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: set
                type: object
              rules:
                description: The problems to look for, each at most once.
                items:
                  description: One problem to look for, and what to do about it.
                  properties:
                    actions:
                      description: Repairs in order of preference. With none, the problem is only diagnosed.
                      items:
                        enum:
                        - RollingUpdate
                        - ReplacePods
                        - ExpireToken
                        - RegenerateKubeconfig
                        - RetryAddon
                        - RetryWork
                        - ResyncBinding
                        - WidenRollout
                        - ExtendInitTimeout
                        - Patch
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    for:
                      description: How long the target must go without progress before a record opens. The default is 10m, and 0s is allowed.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    problem:
                      description: The problem.
                      enum:
                      - OnDeleteRolloutStalled
                      - RolloutBlocked
                      - KubeconfigMissing
                      - KubeconfigInvalid
                      - AddonReconcileFailed
                      - PlacementStuck
                      - ControlPlaneInitTimedOut
                      - StatefulSetRolloutStalled
                      - Custom
                      type: string
                  required:
                  - problem
                  type: object
                  x-kubernetes-validations:
                  - message: "actions: OnDeleteRolloutStalled allows only RollingUpdate, ReplacePods"
                    rule: self.problem != 'OnDeleteRolloutStalled' || !has(self.actions) || self.actions.all(a, a in ['RollingUpdate', 'ReplacePods'])
                  - message: "actions: RolloutBlocked has none"
                    rule: self.problem != 'RolloutBlocked' || !has(self.actions) || size(self.actions) == 0
                  - message: "actions: KubeconfigMissing allows only ExpireToken"
                    rule: self.problem != 'KubeconfigMissing' || !has(self.actions) || self.actions.all(a, a in ['ExpireToken'])
                  - message: "actions: KubeconfigInvalid allows only RegenerateKubeconfig"
                    rule: self.problem != 'KubeconfigInvalid' || !has(self.actions) || self.actions.all(a, a in ['RegenerateKubeconfig'])
                  - message: "actions: AddonReconcileFailed allows only RollingUpdate, ReplacePods, RetryAddon"
                    rule: self.problem != 'AddonReconcileFailed' || !has(self.actions) || self.actions.all(a, a in ['RollingUpdate', 'ReplacePods', 'RetryAddon'])
                  - message: "actions: PlacementStuck allows only RetryWork, ResyncBinding, WidenRollout"
                    rule: self.problem != 'PlacementStuck' || !has(self.actions) || self.actions.all(a, a in ['RetryWork', 'ResyncBinding', 'WidenRollout'])
                  - message: "actions: ControlPlaneInitTimedOut allows only ExtendInitTimeout"
                    rule: self.problem != 'ControlPlaneInitTimedOut' || !has(self.actions) || self.actions.all(a, a in ['ExtendInitTimeout'])
                  - message: "actions: StatefulSetRolloutStalled allows only ReplacePods"
                    rule: self.problem != 'StatefulSetRolloutStalled' || !has(self.actions) || self.actions.all(a, a in ['ReplacePods'])
                  - message: name a Runbook under spec.runbooks instead
                    rule: self.problem != 'Custom'
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - problem
                x-kubernetes-list-type: map
              runbooks:
                description: The Runbooks to apply, each at most once.
                items:
                  description: One Runbook to apply.
                  properties:
                    allowDisruptive:
                      description: Whether a disruptive patch may run without an approval under Enforce.
                      type: boolean
                    for:
                      description: How long the target must go without progress before a record opens. The default is 10m, and 0s is allowed.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    name:
                      description: The Runbook's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    repair:
                      default: false
                      description: Whether its repair may run. Otherwise the jam is only diagnosed.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                default: false
                description: Starts no repair, and stops those that run. The policy still governs its targets.
                type: boolean
              windows:
                description: When repairs may act. With none, always.
                items:
                  description: A weekly stretch of wall-clock time.
                  properties:
                    days:
                      description: The days on which the window opens. Unset, every day.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      minItems: 1
                      nullable: true
                      type: array
                    end:
                      description: When it closes, as HH:MM. A time that is not after start is on the next day.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: When it opens, as HH:MM.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      description: An IANA time zone, such as Europe/Berlin. Unset, UTC.
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 64
                type: array
            type: object
            x-kubernetes-validations:
            - message: "Approve and Enforce need a match that is not empty; to select everything, write match.names: [\"*\"]"
              rule: "!has(self.mode) || self.mode == 'Observe' || (has(self.match) && (has(self.match.names) || has(self.match.namespaces) || has(self.match.selector) || has(self.match.namespaceSelector)))"
            - message: a policy needs rules or runbooks
              rule: has(self.rules) || has(self.runbooks)
          status:
            default:
              observedGeneration: -1
            description: Whether it can do its job. Its conditions say nothing of how its targets are.
            nullable: true
            properties:
              clocks:
                description: The first few targets that look unhealthy and have no record yet.
                items:
                  description: A `for` clock that is running.
                  properties:
                    due:
                      description: The earliest time at which its record can open.
                      format: date-time
                      type: string
                    problem:
                      description: The problem that it may have.
                      type: string
                    target:
                      description: The target.
                      type: string
                  required:
                  - due
                  - problem
                  - target
                  type: object
                type: array
              conditions:
                description: Ready, Stalled while it is not, and those of its kind.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that the conditions describe.
                format: int64
                nullable: true
                type: integer
              operator:
                description: The operator that last reported on it.
                nullable: true
                properties:
                  lease:
                    description: The namespace/name of the Lease that it renews. It has none without leader election.
                    nullable: true
                    type: string
                  stoppedAt:
                    description: When it stopped, if that was a clean stop.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              targets:
                description: How many objects it governs.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: RemediationPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remediations.unsnag.dev
spec:
  group: unsnag.dev
  names:
    categories:
    - unsnag
    kind: Remediation
    plural: remediations
    shortNames:
    - rem
    singular: remediation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.problem
      name: Problem
      type: string
    - jsonPath: .spec.target.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.causes[0].reason
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.target.cluster
      name: Cluster
      type: string
    - jsonPath: .status.root.name
      name: Root
      priority: 1
      type: string
    - jsonPath: .status.ring
      name: Ring
      priority: 1
      type: string
    - jsonPath: .spec.runbook
      name: Runbook
      priority: 1
      type: string
    - jsonPath: .status.policy
      name: Policy
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A Remediation is unsnag's record of one problem on one target: its causes, the plan, and what was done."
        properties:
          spec:
            description: What is stuck, and what people have said about it.
            properties:
              abort:
                description: "Written by a person: the number of the attempt to stop and undo."
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
              approval:
                description: Written by a person, to let one plan run under an Approve policy.
                nullable: true
                properties:
                  by:
                    description: The approver's user name, as the API server knows it.
                    maxLength: 512
                    minLength: 1
                    type: string
                  plan:
                    description: The digest of the approved plan, from status.plan.digest.
                    pattern: ^[0-9a-f]{12}$
                    type: string
                required:
                - by
                - plan
                type: object
              problem:
                description: The problem that it has.
                enum:
                - OnDeleteRolloutStalled
                - RolloutBlocked
                - KubeconfigMissing
                - KubeconfigInvalid
                - AddonReconcileFailed
                - PlacementStuck
                - ControlPlaneInitTimedOut
                - StatefulSetRolloutStalled
                - Custom
                type: string
              retry:
                description: "Written by a person: the number of the failed attempt to go past."
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
              runbook:
                description: For the problem Custom, the Runbook that found it.
                maxLength: 253
                type: string
              target:
                description: The object that is stuck.
                properties:
                  apiVersion:
                    description: Its API group and version.
                    type: string
                  cluster:
                    description: For a target in a managed cluster, the namespace/name of that cluster's object on the hub.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace, if it has one.
                    type: string
                  uid:
                    default: ""
                    description: Its uid. A new object of the same name is another target.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - problem
            - target
            type: object
            x-kubernetes-validations:
            - message: target and problem cannot change
              rule: self.target == oldSelf.target && self.problem == oldSelf.problem && has(self.runbook) == has(oldSelf.runbook) && (!has(self.runbook) || self.runbook == oldSelf.runbook)
          status:
            description: What unsnag found and did.
            nullable: true
            properties:
              announced:
                description: The latest news of this record that the webhook has taken.
                items:
                  type: string
                type: array
              attempts:
                description: The latest repairs that changed something.
                items:
                  properties:
                    action:
                      description: The repair.
                      enum:
                      - RollingUpdate
                      - ReplacePods
                      - ExpireToken
                      - RegenerateKubeconfig
                      - RetryAddon
                      - RetryWork
                      - ResyncBinding
                      - WidenRollout
                      - ExtendInitTimeout
                      - Patch
                      type: string
                    approvedBy:
                      description: Who approved it, under an Approve policy.
                      nullable: true
                      type: string
                    endedAt:
                      description: When it ended.
                      format: date-time
                      nullable: true
                      type: string
                    inputs:
                      description: Fingerprints of what only people change. A failure stands until one of them differs.
                      type: string
                    number:
                      description: Counts from 1 within the record.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    outcome:
                      description: How it ended. Undone is a failure that left nothing behind. Stopped means that the target or the policy changed.
                      enum:
                      - Succeeded
                      - Failed
                      - Undone
                      - Stopped
                      - null
                      nullable: true
                      type: string
                    policy:
                      description: The policy whose budget it used.
                      type: string
                    startedAt:
                      description: When it first changed something.
                      format: date-time
                      type: string
                    subject:
                      description: A fingerprint of what was to change.
                      type: string
                  required:
                  - action
                  - number
                  - policy
                  - startedAt
                  - subject
                  type: object
                type: array
              causes:
                description: Why the target is stuck, the root cause first.
                items:
                  description: One reason why the target is stuck.
                  properties:
                    advice:
                      default: []
                      description: What to do, with commands ready to paste.
                      items:
                        type: string
                      type: array
                    evidence:
                      default: []
                      description: What was seen, and on which object.
                      items:
                        type: string
                      type: array
                    message:
                      description: What is wrong, in one sentence.
                      type: string
                    reason:
                      description: The cause's name, such as ImageNotFound. Later releases may add names.
                      type: string
                    stage:
                      description: For a placement, the first stage that fails.
                      nullable: true
                      type: string
                    where:
                      default: []
                      description: The nodes or member clusters concerned.
                      items:
                        type: string
                      type: array
                  required:
                  - message
                  - reason
                  type: object
                type: array
              change:
                description: In a managed cluster, the change that rings judge.
                nullable: true
                properties:
                  failed:
                    description: The last attempt that failed by its change's fault.
                    nullable: true
                    properties:
                      at:
                        default: "1970-01-01T00:00:00Z"
                        description: When it failed.
                        format: date-time
                        type: string
                      attempt:
                        default: 0
                        description: The attempt's number.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      hashes:
                        default: ""
                        description: The hashes of the change as it was then.
                        type: string
                    type: object
                  hashes:
                    default: ""
                    description: The hashes by which a proof of this change is known.
                    type: string
                  id:
                    default: ""
                    description: Equal for two records whose changes differ in nothing outside perCluster.
                    type: string
                  running:
                    description: The images of the old pods.
                    type: string
                type: object
              closedAt:
                description: Set once the record is no longer open.
                format: date-time
                nullable: true
                type: string
              damage:
                description: The operator's notes on the nodes that a repair has left without a working pod.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              images:
                description: The images that a workload's template asks for.
                items:
                  type: string
                type: array
              message:
                description: What happens next, in one sentence.
                type: string
              omitted:
                description: What was left out of causes to keep the record small.
                nullable: true
                type: string
              outranked:
                description: Policies that match too, and were outranked.
                items:
                  type: string
                type: array
              phase:
                default: Observed
                description: Where the record stands.
                enum:
                - Observed
                - Waiting
                - Running
                - Succeeded
                - Failed
                - Resolved
                - Dropped
                type: string
              plan:
                description: The repair that is proposed, running, or was last run.
                nullable: true
                properties:
                  action:
                    description: The repair.
                    enum:
                    - RollingUpdate
                    - ReplacePods
                    - ExpireToken
                    - RegenerateKubeconfig
                    - RetryAddon
                    - RetryWork
                    - ResyncBinding
                    - WidenRollout
                    - ExtendInitTimeout
                    - Patch
                    type: string
                  changes:
                    description: The fields of the pod that change, each with what covers the change.
                    items:
                      type: string
                    type: array
                  digest:
                    description: Names this plan in an approval. It changes when the attempt, the settings or what is to change does.
                    type: string
                  reversible:
                    description: Whether all that the plan does can be undone.
                    type: boolean
                  steps:
                    description: The stages of the repair, in order.
                    items:
                      properties:
                        description:
                          description: What the step does.
                          type: string
                        done:
                          description: How many of its items are done, for a step that has several.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        state:
                          description: How far it is.
                          enum:
                          - Pending
                          - Running
                          - Done
                          - Failed
                          type: string
                        total:
                          description: How many items it has.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                      required:
                      - description
                      - state
                      type: object
                    type: array
                required:
                - action
                - digest
                - reversible
                - steps
                type: object
              policy:
                description: The policy that governs the record.
                type: string
              reason:
                description: Why it stands there, in one word. Later releases may add reasons.
                type: string
              ring:
                description: Under a MultiClusterPolicy, the ring that the target's cluster is in.
                type: string
              root:
                description: The object that a person must act on, if that is not the target itself.
                nullable: true
                properties:
                  apiVersion:
                    description: Its API group and version, where they are known.
                    type: string
                  cause:
                    description: What is wrong with it.
                    properties:
                      advice:
                        default: []
                        description: What to do, with commands ready to paste.
                        items:
                          type: string
                        type: array
                      evidence:
                        default: []
                        description: What was seen, and on which object.
                        items:
                          type: string
                        type: array
                      message:
                        description: What is wrong, in one sentence.
                        type: string
                      reason:
                        description: The cause's name, such as ImageNotFound. Later releases may add names.
                        type: string
                      stage:
                        description: For a placement, the first stage that fails.
                        nullable: true
                        type: string
                      where:
                        default: []
                        description: The nodes or member clusters concerned.
                        items:
                          type: string
                        type: array
                    required:
                    - message
                    - reason
                    type: object
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace, if it has one.
                    type: string
                required:
                - cause
                - kind
                - name
                type: object
              run:
                description: The operator's notes on the repair in hand, from which it resumes after a restart.
                nullable: true
                properties:
                  ending:
                    description: Set once the repair is over and only its undo remains.
                    nullable: true
                    properties:
                      message:
                        description: The record's message, once the undo is done.
                        type: string
                      outcome:
                        description: The attempt's outcome.
                        enum:
                        - Succeeded
                        - Failed
                        - Undone
                        - Stopped
                        type: string
                      reason:
                        description: The record's reason, once the undo is done.
                        type: string
                    required:
                    - message
                    - outcome
                    - reason
                    type: object
                  journal:
                    description: What the action must remember.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mending:
                    description: Set once the repair has failed, and only puts back what it broke.
                    type: boolean
                  progressAt:
                    description: When the repair last made progress.
                    format: date-time
                    type: string
                  refusal:
                    description: A write that the API server turned down.
                    nullable: true
                    properties:
                      message:
                        description: What the API server said, and what to do.
                        type: string
                      reason:
                        description: Why the plan is held for it.
                        enum:
                        - AwaitingApproval
                        - AwaitingRing
                        - Unsafe
                        - Suspended
                        - OutsideWindow
                        - RateLimited
                        - Halted
                        - Busy
                        - MissingPermission
                        type: string
                      retryAt:
                        description: When the write is tried again.
                        format: date-time
                        type: string
                    required:
                    - message
                    - reason
                    - retryAt
                    type: object
                  subject:
                    description: A fingerprint of what is to change.
                    type: string
                required:
                - progressAt
                - subject
                type: object
              server:
                description: A hash of the managed cluster's address, by which the command line finds your context for it.
                type: string
              timeline:
                description: What happened, the oldest first. Recovery erases none of it, and failures are the last to make room.
                items:
                  description: A change of the record's phase, reason, root cause or images.
                  properties:
                    at:
                      description: When.
                      format: date-time
                      type: string
                    cause:
                      description: The name of its root cause.
                      type: string
                    detail:
                      description: What that cause said, where it is new or the repair has failed.
                      type: string
                    images:
                      description: The images that the template asked for.
                      type: string
                    message:
                      description: Its message.
                      type: string
                    phase:
                      description: The record's phase from then on.
                      enum:
                      - Observed
                      - Waiting
                      - Running
                      - Succeeded
                      - Failed
                      - Resolved
                      - Dropped
                      type: string
                    reason:
                      description: Its reason.
                      type: string
                    where:
                      description: The first few nodes or members that the cause concerned.
                      type: string
                  required:
                  - at
                  - message
                  - phase
                  - reason
                  type: object
                type: array
              unchecked:
                description: What could not be read or checked, for example for lack of a permission.
                items:
                  type: string
                type: array
              via:
                description: The objects between the target and its root.
                items:
                  description: An object on the way from a symptom to its root. It may be one that does not exist.
                  properties:
                    apiVersion:
                      description: Its API group and version, where they are known.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace, if it has one.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              wouldHold:
                description: Under Observe, all that would hold the plan, as far as reads can tell.
                items:
                  properties:
                    message:
                      description: Its message.
                      type: string
                    reason:
                      description: The reason that a Waiting record would give.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              wouldStartAt:
                description: Under Observe, when nothing would first have held the plan.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Remediation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runbooks.unsnag.dev
spec:
  group: unsnag.dev
  names:
    categories:
    - unsnag
    kind: Runbook
    plural: runbooks
    singular: runbook
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A Runbook teaches unsnag one jam: how to recognise it, and how to repair it."
        properties:
          spec:
            description: How to recognise one jam, and how to repair it. Expressions are CEL over `object`.
            properties:
              causes:
                description: The target is stuck while any of these holds. The first is the root cause.
                items:
                  properties:
                    advice:
                      description: What to do, in plain text. `$(name)` and `$(namespace)` are filled in, quoted for a shell.
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 4
                      type: array
                    evidence:
                      description: Expressions that give a string, or a list of strings, to show.
                      items:
                        maxLength: 2048
                        minLength: 1
                        type: string
                      maxItems: 4
                      type: array
                    message:
                      description: What is wrong, in one sentence of plain text.
                      maxLength: 512
                      minLength: 1
                      type: string
                    reason:
                      description: The cause's name, such as RetriesExceeded.
                      maxLength: 63
                      pattern: ^[A-Z][A-Za-z0-9]*$
                      type: string
                    since:
                      description: When it began. With it, the cause only waits, and `diagnose` reports it after `--for`.
                      maxLength: 2048
                      minLength: 1
                      nullable: true
                      type: string
                    when:
                      description: Whether the cause holds.
                      maxLength: 2048
                      minLength: 1
                      type: string
                  required:
                  - message
                  - reason
                  - when
                  type: object
                maxItems: 16
                minItems: 1
                type: array
              healthy:
                description: Whether the target is healthy. One that is neither stuck nor healthy, as in a retry, keeps its clock and its record.
                maxLength: 2048
                minLength: 1
                nullable: true
                type: string
              progress:
                description: A value whose change, unless unsnag made it, restarts the clock and lifts a failure.
                maxLength: 2048
                minLength: 1
                nullable: true
                type: string
              related:
                description: Other objects that the expressions read, each as a list under `related`.
                items:
                  properties:
                    apiVersion:
                      description: As in the objects, such as helm.toolkit.fluxcd.io/v2.
                      maxLength: 253
                      pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$
                      type: string
                    as:
                      description: Their name in expressions, such as claim for `related.claim`.
                      maxLength: 63
                      pattern: ^[a-zA-Z][a-zA-Z0-9_]*$
                      type: string
                    kind:
                      description: As in the objects, such as HelmRelease.
                      maxLength: 63
                      pattern: ^[A-Z][A-Za-z0-9]*$
                      type: string
                    labels:
                      description: An expression over `object` for their labels, or for a label selector.
                      maxLength: 2048
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      description: An expression over `object` for the name of the one object.
                      maxLength: 2048
                      minLength: 1
                      nullable: true
                      type: string
                    namespace:
                      description: An expression over `object` for their namespace. The default is the target's.
                      maxLength: 2048
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - as
                  - kind
                  type: object
                maxItems: 4
                type: array
              repair:
                description: Without it, the jam is only diagnosed.
                nullable: true
                properties:
                  description:
                    description: What the patch does, for the plan.
                    maxLength: 512
                    minLength: 1
                    type: string
                  set:
                    description: The fields of the one patch.
                    items:
                      properties:
                        path:
                          description: A JSON pointer to one scalar, such as /spec/paused.
                          maxLength: 512
                          minLength: 2
                          type: string
                        value:
                          description: An expression over `object` and `now`. "null" removes the field.
                          maxLength: 2048
                          minLength: 1
                          type: string
                      required:
                      - path
                      - value
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                  undo:
                    default: OnFailure
                    description: Whether the old values are put back when the repair does not succeed.
                    enum:
                    - OnFailure
                    - Never
                    type: string
                  unless:
                    description: Each holds the plan as Unsafe.
                    items:
                      properties:
                        message:
                          description: Why, in plain text.
                          maxLength: 512
                          minLength: 1
                          type: string
                        when:
                          description: Whether the plan is held.
                          maxLength: 2048
                          minLength: 1
                          type: string
                      required:
                      - message
                      - when
                      type: object
                    maxItems: 16
                    type: array
                  verify:
                    description: Whether the target has recovered. It must hold for the policy's `rollout.soak`.
                    maxLength: 2048
                    minLength: 1
                    type: string
                required:
                - description
                - set
                - verify
                type: object
              target:
                description: The kind of object that gets stuck.
                properties:
                  apiVersion:
                    description: As in the objects, such as helm.toolkit.fluxcd.io/v2.
                    maxLength: 253
                    pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$
                    type: string
                  kind:
                    description: As in the objects, such as HelmRelease.
                    maxLength: 63
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                required:
                - apiVersion
                - kind
                type: object
            required:
            - causes
            - target
            type: object
          status:
            default:
              observedGeneration: -1
            description: Whether it can do its job. Its conditions say nothing of how its targets are.
            nullable: true
            properties:
              conditions:
                description: Ready, Stalled while it is not, and those of its kind.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that the conditions describe.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: RunbookObject
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: multiclusterpolicies.unsnag.dev
spec:
  group: unsnag.dev
  names:
    categories:
    - unsnag
    kind: MultiClusterPolicy
    plural: multiclusterpolicies
    shortNames:
    - mcpol
    singular: multiclusterpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Halted")].status
      name: Halted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .status.targets
      name: Targets
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A MultiClusterPolicy governs repairs in a hub's managed clusters, ring by ring.
        properties:
          spec:
            description: What unsnag looks for, where, and how far it may go to repair it.
            properties:
              controlPlane:
                default:
                  initTimeout: 25m
                description: Settings for ExtendInitTimeout.
                properties:
                  initTimeout:
                    default: 25m
                    description: How long kubeadm is to wait for the control plane. A longer value is never lowered.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              limits:
                default:
                  maxAttempts: 3
                  maxConcurrent: 1
                  maxFailed: 2
                  maxPerHour: 10
                  timeout: 10m
                description: Limits on repairs under this policy.
                properties:
                  maxAttempts:
                    default: 3
                    description: How many repairs start for one target and problem in any 24 hours.
                    format: uint32
                    maximum: 20.0
                    minimum: 1.0
                    type: integer
                  maxConcurrent:
                    default: 1
                    description: How many repairs run at once.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  maxFailed:
                    default: 2
                    description: Nothing starts while this many open records are Failed.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  maxPerHour:
                    default: 10
                    description: How many repairs start in any hour.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  timeout:
                    default: 10m
                    description: How long a repair may go without progress, on top of the time that a step is known to need.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    - message: timeout must be longer than 0s
                      rule: self.matches('[1-9]')
                type: object
              match:
                description: Which targets the policy covers. Every part given must hold.
                nullable: true
                properties:
                  names:
                    description: Globs for the target's name.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  namespaceSelector:
                    description: Labels of the target's namespace. They never match a cluster-scoped target.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only for those
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  namespaces:
                    description: Globs for the target's namespace. They never match a cluster-scoped target.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  selector:
                    description: Labels of the target.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only for those
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                type: object
              mode:
                default: Observe
                description: Observe only diagnoses. Approve repairs once a person approves the plan. Enforce repairs by itself.
                enum:
                - Observe
                - Approve
                - Enforce
                type: string
              perCluster:
                description: Fields whose value differs from cluster to cluster, as a plan names them. `*` stands for any text.
                items:
                  maxLength: 256
                  minLength: 1
                  pattern: "[^*]"
                  type: string
                maxItems: 64
                type: array
              priority:
                default: 0
                description: Of the policies that match a target's problem, the highest governs.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              rings:
                description: The managed clusters, in the order of their repair. A cluster is in the first ring that selects it.
                items:
                  description: Clusters that are repaired together, once every earlier ring has proved the change.
                  properties:
                    bake:
                      description: How long this ring's targets must run a change with no problem before a later ring gets it. The default is 10m.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    mode:
                      description: A stricter mode than the policy's, for this ring.
                      enum:
                      - Observe
                      - Approve
                      - Enforce
                      type: string
                    name:
                      description: Shown in records and in the status.
                      maxLength: 63
                      minLength: 1
                      type: string
                    selector:
                      description: Labels of the cluster's object on the hub. Unset, every cluster that no earlier ring has.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                description: The label.
                                minLength: 1
                                type: string
                              operator:
                                description: How the label relates to the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values, for In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: values must be given for In and NotIn, and only for those
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                        rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  required:
                  - name
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              rollout:
                default:
                  maxUnavailable: 1
                  soak: 30s
                description: Settings for RollingUpdate and ReplacePods.
                properties:
                  allowDeliberate:
                    description: The namespace/name of each DaemonSet or StatefulSet to roll although its OnDelete is on purpose.
                    items:
                      pattern: ^[a-z0-9-]+/[a-z0-9.-]+$
                      type: string
                    maxItems: 256
                    type: array
                  maxUnavailable:
                    default: 1
                    description: "How many pods are replaced at a time: a number, or a percentage that is rounded up."
                    maximum: 100000.0
                    minimum: 1.0
                    nullable: true
                    pattern: ^([1-9][0-9]?|100)%$
                    x-kubernetes-int-or-string: true
                  metrics:
                    description: PromQL queries that must pass before a working pod goes, and after each soak.
                    items:
                      properties:
                        name:
                          description: What records call it.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                          type: string
                        query:
                          description: It passes if it returns samples and none is 0. $(node), $(cluster), $(namespace) and $(name) are filled in.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      - query
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  onFailure:
                    description: What becomes of a node whose new pod fails. Stop leaves it so. Restore gives it a pod of the old revision.
                    enum:
                    - Stop
                    - Restore
                    - null
                    nullable: true
                    type: string
                  restoreStrategy:
                    description: Whether RollingUpdate puts OnDelete back after success. Unset, it does if a tool manages the DaemonSet.
                    nullable: true
                    type: boolean
                  skipNodes:
                    description: Labels of the nodes whose pods are left alone. No success is claimed for them.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only for those
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: "an empty selector would select everything: give matchLabels or matchExpressions"
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  soak:
                    default: 30s
                    description: How long a new pod must stay Ready to count.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  waive:
                    description: Checks to go without. Each is listed under the record's status.unchecked.
                    items:
                      enum:
                      - Probe
                      - Room
                      - UnprovenChange
                      - NodeHealth
                      - Metrics
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: set
                type: object
              rules:
                description: The problems to look for, each at most once.
                items:
                  description: One problem to look for, and what to do about it.
                  properties:
                    actions:
                      description: Repairs in order of preference. With none, the problem is only diagnosed.
                      items:
                        enum:
                        - RollingUpdate
                        - ReplacePods
                        - ExpireToken
                        - RegenerateKubeconfig
                        - RetryAddon
                        - RetryWork
                        - ResyncBinding
                        - WidenRollout
                        - ExtendInitTimeout
                        - Patch
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    for:
                      description: How long the target must go without progress before a record opens. The default is 10m, and 0s is allowed.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    problem:
                      description: The problem.
                      enum:
                      - OnDeleteRolloutStalled
                      - RolloutBlocked
                      - KubeconfigMissing
                      - KubeconfigInvalid
                      - AddonReconcileFailed
                      - PlacementStuck
                      - ControlPlaneInitTimedOut
                      - StatefulSetRolloutStalled
                      - Custom
                      type: string
                  required:
                  - problem
                  type: object
                  x-kubernetes-validations:
                  - message: "actions: OnDeleteRolloutStalled allows only RollingUpdate, ReplacePods"
                    rule: self.problem != 'OnDeleteRolloutStalled' || !has(self.actions) || self.actions.all(a, a in ['RollingUpdate', 'ReplacePods'])
                  - message: "actions: RolloutBlocked has none"
                    rule: self.problem != 'RolloutBlocked' || !has(self.actions) || size(self.actions) == 0
                  - message: "actions: KubeconfigMissing allows only ExpireToken"
                    rule: self.problem != 'KubeconfigMissing' || !has(self.actions) || self.actions.all(a, a in ['ExpireToken'])
                  - message: "actions: KubeconfigInvalid allows only RegenerateKubeconfig"
                    rule: self.problem != 'KubeconfigInvalid' || !has(self.actions) || self.actions.all(a, a in ['RegenerateKubeconfig'])
                  - message: "actions: AddonReconcileFailed allows only RollingUpdate, ReplacePods, RetryAddon"
                    rule: self.problem != 'AddonReconcileFailed' || !has(self.actions) || self.actions.all(a, a in ['RollingUpdate', 'ReplacePods', 'RetryAddon'])
                  - message: "actions: PlacementStuck allows only RetryWork, ResyncBinding, WidenRollout"
                    rule: self.problem != 'PlacementStuck' || !has(self.actions) || self.actions.all(a, a in ['RetryWork', 'ResyncBinding', 'WidenRollout'])
                  - message: "actions: ControlPlaneInitTimedOut allows only ExtendInitTimeout"
                    rule: self.problem != 'ControlPlaneInitTimedOut' || !has(self.actions) || self.actions.all(a, a in ['ExtendInitTimeout'])
                  - message: "actions: StatefulSetRolloutStalled allows only ReplacePods"
                    rule: self.problem != 'StatefulSetRolloutStalled' || !has(self.actions) || self.actions.all(a, a in ['ReplacePods'])
                  - message: name a Runbook under spec.runbooks instead
                    rule: self.problem != 'Custom'
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - problem
                x-kubernetes-list-type: map
              runbooks:
                description: The Runbooks to apply, each at most once.
                items:
                  description: One Runbook to apply.
                  properties:
                    allowDisruptive:
                      description: Whether a disruptive patch may run without an approval under Enforce.
                      type: boolean
                    for:
                      description: How long the target must go without progress before a record opens. The default is 10m, and 0s is allowed.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: expected a duration such as 30s, 10m or 1h30m; a day is 24h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    name:
                      description: The Runbook's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    repair:
                      default: false
                      description: Whether its repair may run. Otherwise the jam is only diagnosed.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                default: false
                description: Starts no repair, and stops those that run. The policy still governs its targets.
                type: boolean
              windows:
                description: When repairs may act. With none, always.
                items:
                  description: A weekly stretch of wall-clock time.
                  properties:
                    days:
                      description: The days on which the window opens. Unset, every day.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      minItems: 1
                      nullable: true
                      type: array
                    end:
                      description: When it closes, as HH:MM. A time that is not after start is on the next day.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: When it opens, as HH:MM.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      description: An IANA time zone, such as Europe/Berlin. Unset, UTC.
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 64
                type: array
            required:
            - rings
            type: object
            x-kubernetes-validations:
            - message: "Approve and Enforce need a match that is not empty; to select everything, write match.names: [\"*\"]"
              rule: "!has(self.mode) || self.mode == 'Observe' || (has(self.match) && (has(self.match.names) || has(self.match.namespaces) || has(self.match.selector) || has(self.match.namespaceSelector)))"
            - message: a policy needs rules or runbooks
              rule: has(self.rules) || has(self.runbooks)
            - message: "rules: in managed clusters the problems are OnDeleteRolloutStalled, StatefulSetRolloutStalled, RolloutBlocked"
              rule: "!has(self.rules) || self.rules.all(r, r.problem in ['OnDeleteRolloutStalled', 'StatefulSetRolloutStalled', 'RolloutBlocked'])"
            - message: a ring's mode can only be stricter than the policy's
              rule: self.rings.all(r, !has(r.mode) || r.mode == 'Observe' || self.mode == 'Enforce' || r.mode == self.mode)
          status:
            default:
              observedGeneration: -1
            description: Whether it can do its job. Its conditions say nothing of how its targets are.
            nullable: true
            properties:
              changes:
                description: Where the version of each workload stands, those in flight first.
                items:
                  description: Where the version of one workload stands.
                  properties:
                    inFlight:
                      default: false
                      description: Whether some cluster has yet to run what it is meant to, or a ring bakes.
                      type: boolean
                    kind:
                      default: ""
                      description: The workload's kind.
                      type: string
                    name:
                      default: ""
                      description: Its name, in every cluster.
                      type: string
                    namespace:
                      default: ""
                      description: Its namespace, in every cluster.
                      type: string
                    rings:
                      default: []
                      description: In the order of the policy.
                      items:
                        properties:
                          bakesUntil:
                            description: When its bake ends, if nothing goes wrong.
                            format: date-time
                            nullable: true
                            type: string
                          blocker:
                            description: The worst thing that keeps it from being done, or from proving the change.
                            type: string
                          clusters:
                            default: 0
                            description: How many clusters have the workload, or cannot be read.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          done:
                            default: 0
                            description: How many clusters run their template on all pods, and have no open record.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          name:
                            default: ""
                            description: The ring's name.
                            type: string
                          reason:
                            description: What that record waits for, or how it has ended.
                            type: string
                          record:
                            description: The record that says more of that.
                            type: string
                          running:
                            default: []
                            description: The images that its clusters run on all pods, or still run on some.
                            items:
                              properties:
                                clusters:
                                  default: 0
                                  description: In how many clusters.
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                                images:
                                  default: ""
                                  description: Without their registries.
                                  type: string
                              type: object
                            type: array
                          wanted:
                            default: []
                            description: The images that its templates ask for, the most common first.
                            items:
                              properties:
                                clusters:
                                  default: 0
                                  description: In how many clusters.
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                                images:
                                  default: ""
                                  description: Without their registries.
                                  type: string
                              type: object
                            type: array
                        type: object
                      type: array
                  type: object
                type: array
              clocks:
                description: The first few targets that look unhealthy and have no record yet.
                items:
                  description: A `for` clock that is running.
                  properties:
                    due:
                      description: The earliest time at which its record can open.
                      format: date-time
                      type: string
                    problem:
                      description: The problem that it may have.
                      type: string
                    target:
                      description: The target.
                      type: string
                  required:
                  - due
                  - problem
                  - target
                  type: object
                type: array
              conditions:
                description: Ready, Stalled while it is not, and those of its kind.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that the conditions describe.
                format: int64
                nullable: true
                type: integer
              operator:
                description: The operator that last reported on it.
                nullable: true
                properties:
                  lease:
                    description: The namespace/name of the Lease that it renews. It has none without leader election.
                    nullable: true
                    type: string
                  stoppedAt:
                    description: When it stopped, if that was a clean stop.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              proofs:
                description: The operator's notes on what each ring has run.
                items:
                  description: What one ring has run on one target, as hashes.
                  properties:
                    formula:
                      default: 0
                      description: How the hashes were made. A proof with another formula is not used.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    hashes:
                      default: ""
                      description: Each stands for one fact about the template or the images, and holds no value.
                      type: string
                    install:
                      default: ""
                      description: The install whose clusters ran it.
                      type: string
                    ring:
                      default: ""
                      description: The ring's name.
                      type: string
                    since:
                      default: "1970-01-01T00:00:00Z"
                      description: Since when the ring has run them without trouble.
                      format: date-time
                      type: string
                    state:
                      default: ""
                      description: Tells these revisions in these clusters from any others.
                      type: string
                    suspendedBy:
                      description: The failure that suspends it until its record is retried.
                      nullable: true
                      type: string
                    target:
                      default: ""
                      description: Such as "DaemonSet kube-system/agent".
                      type: string
                    until:
                      description: Until when that was seen. It is a proof once that is a whole bake.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              rings:
                description: How the clusters of each ring stand.
                items:
                  description: How the clusters of one ring stand. Each is counted once, under the worst that holds for it.
                  properties:
                    clusters:
                      default: []
                      description: The first few that are not healthy, the worst first.
                      items:
                        properties:
                          message:
                            description: Why it cannot be read, or the record to look at.
                            type: string
                          name:
                            description: The namespace/name of the cluster's object on the hub.
                            type: string
                          state:
                            description: How it stands.
                            enum:
                            - Failed
                            - Unreachable
                            - Repairing
                            - Stuck
                            - Healthy
                            type: string
                        required:
                        - message
                        - name
                        - state
                        type: object
                      type: array
                    conflicts:
                      description: The first few that are here although an object in another namespace puts them in an earlier ring.
                      items:
                        type: string
                      type: array
                    failed:
                      default: 0
                      description: Clusters with a Failed record.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    healthy:
                      default: 0
                      description: Clusters that can be read, and have no open record.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      default: ""
                      description: The ring's name.
                      type: string
                    repairing:
                      default: 0
                      description: Clusters with a Running record.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    stuck:
                      default: 0
                      description: Clusters with an open record that is neither Running nor Failed.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    unreachable:
                      default: 0
                      description: Clusters that cannot be read.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              targets:
                description: How many objects it governs.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: MultiClusterPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
