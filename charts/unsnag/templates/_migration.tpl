{{/*
Charts before 0.5.0 made policies and Runbooks as hooks. Helm 3 never brings such an object up to its values, and no
Helm removes it. So an upgrade replaces each with an ordinary one, which keeps its pause, or deletes it.
*/}}
{{- define "unsnag.replaceHooks" -}}
{{- $root := .root }}
{{- range (lookup "unsnag.dev/v1alpha1" .kind "" "").items }}
  {{- $name := .metadata.name }}
  {{- $annotations := .metadata.annotations | default dict }}
  {{- $isOurHook := and (hasKey $annotations "helm.sh/hook")
    (eq (get $annotations "meta.helm.sh/release-name") $root.Release.Name)
    (eq (get $annotations "meta.helm.sh/release-namespace") $root.Release.Namespace) }}
  {{- /* A server-side apply takes the annotation off by itself. */}}
  {{- $isApplied := false }}
  {{- range .metadata.managedFields }}
    {{- $isApplied = or $isApplied (and (eq .operation "Apply") (contains "f:helm.sh/hook" (toJson .fieldsV1))) }}
  {{- end }}
  {{- $isWanted := hasKey $.specs $name }}

  {{- if and $isOurHook (not (and $isWanted $isApplied)) }}
    {{- $spec := get $.specs $name | default .spec }}
    {{- /* To delete an object, a hook creates it anew for a moment. */}}
    {{- if and (not $isWanted) (ne $.kind "Runbook") }}{{ $_ := set $spec "suspend" true }}{{ end }}
    {{- if and $isWanted (ne $.kind "Runbook") }}
---
# A spec that the API server refuses must fail here, before the policy and its pause are deleted.
apiVersion: unsnag.dev/v1alpha1
kind: {{ $.kind }}
metadata:
  name: {{ print "trial-of-" $name | trunc 253 | quote }}
  annotations:
    {{- include "unsnag.hook" (dict "events" "pre-install,pre-upgrade" "delete" true) | nindent 4 }}
    helm.sh/hook-weight: "-1"
spec: {{ merge (dict "suspend" true) $spec | toJson }}
    {{- end }}
---
# As an item of a List, the object itself does not get the hook's annotations.
apiVersion: v1
kind: List
metadata:
  name: {{ print (lower $.kind) "-" $name | quote }}
  annotations: {{- include "unsnag.hook" (dict "events" "pre-install,pre-upgrade" "delete" (not $isWanted)) | nindent 4 }}
items:
  - apiVersion: unsnag.dev/v1alpha1
    kind: {{ $.kind }}
    metadata:
      name: {{ $name | quote }}
      labels: {{- include "unsnag.labels" $root | nindent 8 }}
      annotations: {{ omit $annotations "helm.sh/hook" "helm.sh/hook-delete-policy" | toJson }}
    spec: {{ toJson $spec }}
  {{- end }}
{{- end }}
{{- end -}}
