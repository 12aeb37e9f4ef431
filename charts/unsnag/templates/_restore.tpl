{{/* The admission policies for restored pods: those that unsnag makes from an old revision of a DaemonSet. */}}

{{/* Dry runs are judged like any create, since unsnag makes one to learn whether it could restore a pod. */}}
{{- define "unsnag.admission.restored-pods" -}}
group: ""
resources: [pods]
operations: [CREATE]
objectSelector: {matchExpressions: [{key: unsnag.dev/restored, operator: Exists}]}
{{- if include "unsnag.restoresPods" . }}
variables:
  - {name: labels, expression: variables.new.metadata.labels}
  - {name: owners, expression: "variables.new.metadata.?ownerReferences.orValue([])"}
  - name: terms
    expression: >-
      variables.new.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms
      .orValue([])
validations:
  - message: unsnag may restore only a pod that names one DaemonSet and its revision
    reason: Forbidden
    expression: >-
      variables.labels['unsnag.dev/restored'] == 'true'
      && variables.labels[?'controller-revision-hash'].orValue('') != ''
      && !('finalizers' in variables.new.metadata)
      && size(variables.owners) == 1
      && variables.owners.all(owner, owner.apiVersion == 'apps/v1' && owner.kind == 'DaemonSet'
        && variables.new.metadata.name == owner.name + variables.new.metadata.name.find('-0[0-9a-f]+$')
        && variables.new.metadata.name != owner.name)
  - message: unsnag may restore only a pod that its DaemonSet controls, or a standby that is labelled as a probe
    reason: Forbidden
    expression: >-
      variables.owners.all(owner, ['unsnag.dev/probe', 'unsnag.dev/probe-owner'].all(label,
        (label in variables.labels) != owner.?controller.orValue(false)))
  - message: unsnag may restore only a pod that the scheduler is to place on one named node
    reason: Forbidden
    expression: >-
      !('nodeName' in variables.new.spec)
      && size(variables.terms) == 1
      && size(variables.terms[0].?matchFields.orValue([])) == 1
      && variables.terms[0].matchFields.all(it, it.key == 'metadata.name' && it.operator == 'In')
{{- else }}
validations:
  - message: unsnag may restore a pod only if its chart has access.restorePods=true and access.workloads=Repair
    reason: Forbidden
    expression: "false"
{{- end }}
{{- end -}}

{{/* Installed whatever the values, so that an upgrade never grants the right to patch before it is confined. */}}
{{- define "unsnag.admission.pod-updates" -}}
{{- $fields := dict "metadata" (dict "labels" true "managedFields" true "resourceVersion" true) -}}
group: ""
resources: [pods]
operations: [UPDATE]
validations:
  - message: unsnag may change only the labels of a pod that it restored
    reason: Forbidden
    expression: >-
      variables.old.metadata.?labels[?'unsnag.dev/restored'].hasValue()
      && {{ include "unsnag.differsOnlyIn" (dict "path" "" "fields" $fields "defaults" list) | indent 6 | trim }}
  # The probe label would let unsnag delete the pod, past its disruption budget.
  - message: unsnag may not change the labels that mark a restored pod, or label it as a probe
    reason: Forbidden
    expression: >-
      ['unsnag.dev/restored', 'controller-revision-hash'].all(label,
        variables.new.metadata.?labels[?label] == variables.old.metadata.?labels[?label])
      && (!variables.new.metadata.?labels[?'unsnag.dev/probe'].hasValue()
        || variables.old.metadata.?labels[?'unsnag.dev/probe'].hasValue())
{{- end -}}

{{/* CEL that holds when two maps are equal but for the `free` keys. Takes both maps and those keys. */}}
{{- define "unsnag.equalBut" -}}
{{- $ours := index . 0 }}{{ $theirs := index . 1 }}{{ $free := index . 2 | splitList " " | toJson -}}
{{ $ours }}.all(k, k in {{ $free }} || (k in {{ $theirs }} && {{ $ours }}[k] == {{ $theirs }}[k])) && {{ $theirs }}.all(k, k in {{ $free }} || k in {{ $ours }})
{{- end -}}

{{/*
Compares a restored pod with the revision that it names. The API server runs this once for each DaemonSet revision in
the pod's namespace, and all must pass, so it cannot demand that the named one exists. See docs/security.md.
*/}}
{{- define "unsnag.admission.revisions" -}}
# Once the last binding with a built-in paramKind goes, the API server's cache of that kind stays frozen until it
# restarts, and a later binding would see no new revision.
annotations: {{- include "unsnag.keep" . | nindent 2 }}
group: ""
resources: [pods]
operations: [CREATE]
# Params are looked up before match conditions are read. Without this selector, nobody could create a pod in a
# namespace that has no DaemonSet.
objectSelector: {matchExpressions: [{key: unsnag.dev/restored, operator: Exists}]}
paramKind: {apiVersion: apps/v1, kind: ControllerRevision}
paramRef:
  selector: {matchExpressions: [{key: controller-revision-hash, operator: Exists}]}
  parameterNotFoundAction: Deny
matchConditions:
  - name: names-this-revision
    expression: >-
      params.metadata.labels['controller-revision-hash'] == object.metadata.labels[?'controller-revision-hash'].orValue('')
      && params.metadata.?ownerReferences.orValue([]).exists(set,
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.uid == set.uid || owner.name == set.name))
variables:
  - {name: pod, expression: variables.new.spec}
  - {name: template, expression: dyn(params).data.spec.template}
  - {name: spec, expression: variables.template.spec}
  - {name: volumeNames, expression: "variables.spec.?volumes.orValue([]).map(it, it.name)"}
  - name: addedVolumes
    expression: variables.pod.?volumes.orValue([]).filter(it, !(it.name in variables.volumeNames))
  # Each container of the pod, beside the revision's of the same name.
  - name: pairs
    expression: >-
      (variables.pod.?initContainers.orValue([]) + variables.pod.containers).map(ours, [ours]
        + (variables.spec.?initContainers.orValue([]) + variables.spec.containers).filter(it, it.name == ours.name))
      .filter(pair, size(pair) == 2)
validations:
  - message: unsnag may restore only a copy of a revision, and this pod's owner differs
    reason: Forbidden
    expression: >-
      variables.new.metadata.?ownerReferences.orValue([]).all(owner,
        dyn(params).metadata.ownerReferences.exists(set, owner.uid == set.uid && owner.name == set.name))
  # The free fields are compared below, or only place the pod, or are filled in by the API server and its plugins.
  - message: unsnag may restore only a copy of a revision, and this pod's spec differs
    reason: Forbidden
    expression: >-
      {{ include "unsnag.equalBut" (list "variables.pod" "variables.spec" (print
        "containers initContainers volumes securityContext serviceAccount serviceAccountName priorityClassName "
        "nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulingGates "
        "priority preemptionPolicy overhead resources enableServiceLinks imagePullSecrets")) }}
      && variables.pod.?serviceAccountName.orValue('default') == variables.spec.?serviceAccountName.orValue('default')
      && (variables.pod.?priorityClassName == variables.spec.?priorityClassName
        || (!('priorityClassName' in variables.spec) && variables.pod.?priority.orValue(0) <= 1000000000))
      && variables.spec.?nodeSelector.orValue({}).all(key,
        variables.pod.?nodeSelector[?key] == variables.spec.?nodeSelector[?key])
      && ['initContainers', 'containers'].all(list,
        variables.pod[?list].orValue([]).map(it, it.name) == variables.spec[?list].orValue([]).map(it, it.name))
  # With hostNetwork, the API server fills in each hostPort.
  - message: unsnag may restore only a copy of a revision, and this pod's containers differ
    reason: Forbidden
    expression: >-
      variables.pairs.all(pair,
        {{ include "unsnag.equalBut" (list "pair[0]" "pair[1]"
          "env volumeMounts securityContext ports resources resizePolicy imagePullPolicy") }}
        && (variables.spec.?hostNetwork.orValue(false) || pair[0].?ports == pair[1].?ports))
  # Some webhooks default the seccomp profile, and the API server copies an AppArmor annotation into its field.
  - message: unsnag may restore only a copy of a revision, and this pod's security context differs
    reason: Forbidden
    expression: >-
      {{ include "unsnag.equalBut" (list "variables.pod.?securityContext.orValue({})"
        "variables.spec.?securityContext.orValue({})" "seccompProfile") }}
      && variables.pod.?securityContext.?seccompProfile.orValue({'type': 'RuntimeDefault'})
        == variables.spec.?securityContext.?seccompProfile.orValue({'type': 'RuntimeDefault'})
      && variables.pairs.all(pair,
        {{ include "unsnag.equalBut" (list "pair[0].?securityContext.orValue({})" "pair[1].?securityContext.orValue({})"
          "appArmorProfile") }}
        && ['container.apparmor.security.beta.kubernetes.io/' + pair[0].name].all(key,
          pair[0].?securityContext.?appArmorProfile == pair[1].?securityContext.?appArmorProfile
          || (variables.template.?metadata.?annotations[?key].hasValue()
            && variables.template.?metadata.?annotations[?key] == variables.new.metadata.?annotations[?key])))
  # An added variable may be expanded in a shell command, so its value has no character that a shell acts on.
  - message: unsnag may restore only a copy of a revision, and this pod's environment differs
    reason: Forbidden
    expression: >-
      variables.pairs.all(pair, [pair[1].?env.orValue([]).map(it, it.name)].all(names,
        pair[0].?env.orValue([]).filter(it, it.name in names) == pair[1].?env.orValue([])
        && pair[0].?env.orValue([]).all(it, it.name in names || (
          it.name.matches('^(KUBERNETES_(SERVICE_|PORT)[A-Z0-9_]*|AWS_({{ join "|" (list
            "REGION" "DEFAULT_REGION" "STS_REGIONAL_ENDPOINTS" "ROLE_ARN" "WEB_IDENTITY_TOKEN_FILE"
            "CONTAINER_CREDENTIALS_FULL_URI" "CONTAINER_AUTHORIZATION_TOKEN_FILE") }}))$')
          && it.?value.orValue('').matches(r'^[][\w:/.@+=,-]+$')))))
  # What may be added is a token, as Kubernetes and EKS project and mount it.
  - message: unsnag may restore only a copy of a revision, and this pod's volumes differ
    reason: Forbidden
    expression: >-
      variables.pod.?volumes.orValue([]).filter(it, it.name in variables.volumeNames)
        == variables.spec.?volumes.orValue([])
      && variables.addedVolumes.all(volume, 'projected' in volume && volume.projected.sources.all(source,
        'serviceAccountToken' in source
        || source.?configMap.?name.orValue('') in ['kube-root-ca.crt', 'openshift-service-ca.crt']
        || ('downwardAPI' in source
          && source.downwardAPI.items.all(it, it.?fieldRef.?fieldPath.orValue('') == 'metadata.namespace'))))
      && variables.pairs.all(pair,
        pair[0].?volumeMounts.orValue([]).filter(it, it.name in variables.volumeNames)
          == pair[1].?volumeMounts.orValue([])
        && pair[0].?volumeMounts.orValue([]).all(it, it.name in variables.volumeNames
          || (it.?readOnly.orValue(false) && it.mountPath.matches('^/var/run/secrets/[a-z][a-z.]*/serviceaccount$'))))
{{- end -}}
