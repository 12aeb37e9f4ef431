{{/*
An admission policy and its binding. It covers the ServiceAccount's requests, or with `everyone`, all. It may also have
`annotations`, an `objectSelector`, more `matchConditions` and `variables`, and a `paramKind` with its `paramRef`.
For several groups, `rules` lists each `group` with its `resources` and `operations`.
*/}}
{{- define "unsnag.admission" -}}
{{- $name := printf "%s-%s" (include "unsnag.name" .root) .name }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "unsnag.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  failurePolicy: Fail
  {{- with .paramKind }}
  paramKind: {{ toJson . }}
  {{- end }}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {{ .objectSelector | default dict | toJson }}
    resourceRules:
      {{- range .rules | default (list .) }}
      - apiGroups: [{{ .group | quote }}]
        apiVersions: ["*"]
        resources: {{ toJson .resources }}
        operations: {{ toJson .operations }}
        scope: "*"
      {{- end }}
  {{- if not .everyone }}
  matchConditions:
    - name: sent-by-unsnag
      expression: request.userInfo.username == '{{ include "unsnag.user" .root }}'
    {{- with .matchConditions }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- end }}
  variables:
    - {name: new, expression: "dyn(object)"}
    - {name: old, expression: "dyn(oldObject)"}
    {{- with .variables }}{{ toYaml . | nindent 4 }}{{ end }}
  validations: {{- toYaml .validations | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "unsnag.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- with .paramRef }}
  paramRef: {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* CEL that holds when the old and the new object differ, below `path`, only in the tree of `fields`. */}}
{{- define "unsnag.differsOnlyIn" -}}
{{- $new := ternary "variables.new" (printf "variables.new%s.orValue({})" .path) (empty .path) -}}
{{- $old := replace "variables.new" "variables.old" $new -}}
{{- $free := keys .fields | sortAlpha | toJson -}}
{{ $new }}.all(k, k in {{ $free }} || (k in {{ $old }} ? {{ $new }}[k] == {{ $old }}[k] : {{ $new }}[k] in {{ toJson .defaults }}))
&& {{ $old }}.all(k, k in {{ $free }} || k in {{ $new }})
{{- range $key, $below := .fields }}
{{- if kindIs "map" $below }}
&& {{ include "unsnag.differsOnlyIn" (dict "path" (printf "%s[?'%s']" $.path $key) "fields" $below "defaults" $.defaults) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Pods with the label unsnag.dev/restored are left to the policies in _restore.tpl. */}}
{{- define "unsnag.admission.pods" -}}
group: ""
resources: [pods]
operations: [CREATE]
objectSelector: {matchExpressions: [{key: unsnag.dev/restored, operator: DoesNotExist}]}
validations:
  - message: unsnag may create only dry-run pods, and probe pods that cannot start
    reason: Forbidden
    # Another admission plugin may fill in the cluster's default priority. Only a system one makes a kubelet evict.
    # AKS and Gardener add KUBERNETES_* variables. EKS adds a token volume, which no container may mount.
    expression: >-
      request.?dryRun.orValue(false) || (
        variables.new.metadata.?labels[?'unsnag.dev/probe'].hasValue()
        && variables.new.metadata.?ownerReferences.orValue([]).all(owner, !owner.?controller.orValue(false))
        && variables.new.spec.restartPolicy == 'Never'
        && variables.new.spec.?activeDeadlineSeconds.orValue(601) <= 600
        && variables.new.spec.?nodeName.hasValue()
        && variables.new.spec.?priority.orValue(0) <= 1000000000
        && !variables.new.spec.?automountServiceAccountToken.orValue(true)
        && ['initContainers', 'ephemeralContainers', 'resourceClaims', 'hostPID', 'hostIPC']
          .all(field, !(field in variables.new.spec))
        && variables.new.spec.?volumes.orValue([]).all(volume,
          'projected' in volume && volume.projected.sources.all(source, source.all(kind, kind == 'serviceAccountToken')))
        && variables.new.spec.securityContext.?runAsNonRoot.orValue(false)
        && variables.new.spec.securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault'
        && ['sysctls', 'windowsOptions'].all(field, !(field in variables.new.spec.securityContext))
        && variables.new.spec.containers.all(container,
          container.?command.orValue([]) == ['/dev/null']
          && container.all(field, field in ['name', 'image', 'imagePullPolicy', 'command', 'env', 'resources',
            'resizePolicy', 'livenessProbe', 'readinessProbe', 'securityContext', 'terminationMessagePath',
            'terminationMessagePolicy'])
          && container.?env.orValue([]).all(it, it.name.matches('^KUBERNETES_[A-Z0-9_]+$') && !('valueFrom' in it))
          && ['livenessProbe', 'readinessProbe'].all(check, !(check in container)
            || ('tcpSocket' in container[check] && !('host' in container[check].tcpSocket)))
          && container.?terminationMessagePath.orValue('') == '/dev/termination-log'
          && container.?securityContext.orValue({}).all(field, field in ['allowPrivilegeEscalation',
            'readOnlyRootFilesystem', 'capabilities', 'runAsUser', 'runAsGroup', 'runAsNonRoot'])
          && container.?securityContext.?runAsNonRoot.orValue(true)
          && !container.?securityContext.?allowPrivilegeEscalation.orValue(true)
          && container.?securityContext.?capabilities.?drop.orValue([]).exists(it, it == 'ALL')
          && !container.?securityContext.?capabilities.?add.hasValue()))
{{- end -}}

{{- define "unsnag.admission.pod-deletes" -}}
group: ""
resources: [pods]
operations: [DELETE]
validations:
  - message: unsnag may delete only its own probe pods
    reason: Forbidden
    expression: variables.old.metadata.?labels[?'unsnag.dev/probe'].hasValue()
{{- end -}}

{{- define "unsnag.admission.leases" -}}
group: coordination.k8s.io
resources: [leases]
operations: [CREATE, UPDATE, DELETE]
validations:
  - message: unsnag may write only its own Leases
    reason: Forbidden
    expression: >-
      request.name.startsWith('unsnag-repair-')
      {{- if not .Values.accessOnly }}
      || (request.namespace == '{{ .Release.Namespace }}' && request.name == '{{ include "unsnag.name" . }}')
      {{- end }}
{{- end -}}

{{- define "unsnag.admission.machines" -}}
group: cluster.x-k8s.io
resources: [machines]
operations: [DELETE]
validations:
  - message: unsnag may delete only a control plane Machine that has never had a node
    reason: Forbidden
    expression: >-
      variables.old.metadata.?labels[?'cluster.x-k8s.io/control-plane'].hasValue()
      && !variables.old.?status.?nodeRef.hasValue()
{{- end -}}

{{- define "unsnag.admission.approvals" -}}
everyone: true
group: unsnag.dev
resources: [remediations]
operations: [CREATE, UPDATE]
validations:
  - messageExpression: "'spec.approval.by must be your own user name, ' + request.userInfo.username"
    reason: Forbidden
    expression: >-
      !variables.new.spec.?approval.hasValue()
      || (oldObject != null && variables.new.spec.?approval == variables.old.spec.?approval)
      || variables.new.spec.approval.by == request.userInfo.username
  - message: unsnag may not approve or retry its own plans
    reason: Forbidden
    expression: >-
      request.userInfo.username != '{{ include "unsnag.user" . }}'
      || ['approval', 'retry'].all(field, !(field in variables.new.spec)
        || (oldObject != null && variables.new.spec[?field] == variables.old.spec[?field]))
  - message: unsnag may not set, change or remove spec.abort
    reason: Forbidden
    expression: >-
      request.userInfo.username != '{{ include "unsnag.user" . }}'
      || (oldObject == null ? !('abort' in variables.new.spec) : variables.new.spec.?abort == variables.old.spec.?abort)
  # Whoever may delete a record, such as the garbage collector, is more than an approver.
  - message: an approver may write only spec.approval, spec.retry and spec.abort
    reason: Forbidden
    expression: >-
      oldObject == null
      || ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
        variables.new.metadata[?field] == variables.old.metadata[?field])
      || authorizer.group('unsnag.dev').resource('remediations').check('delete').allowed()
{{- end -}}
