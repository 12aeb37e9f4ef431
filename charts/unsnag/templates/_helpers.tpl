{{- define "unsnag.name" -}}
{{- ternary .Release.Name (printf "%s-unsnag" .Release.Name) (contains "unsnag" .Release.Name) | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "unsnag.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "unsnag.name" . }}
{{- end -}}

{{/* Not empty if the ServiceAccount may put old pods back. */}}
{{- define "unsnag.restoresPods" -}}
{{- if and .Values.access.restorePods (eq (.Values.access.workloads | default "None") "Repair") }}true{{ end -}}
{{- end -}}

{{- define "unsnag.selector" -}}
app.kubernetes.io/name: unsnag
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "unsnag.labels" -}}
{{ include "unsnag.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metadata of an object in the release's namespace. Takes the root and more labels. */}}
{{- define "unsnag.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "unsnag.name" $root }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- merge (include "unsnag.labels" $root | fromYaml) (last .) | toYaml | nindent 4 }}
{{- end -}}

{{/* Not empty if Helm is talking to a cluster, which `helm template` and Argo CD are not. */}}
{{- define "unsnag.isLive" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end -}}
{{- end -}}

{{/* Hook annotations. Helm replaces the object at each of the events, and with `delete`, removes it afterwards. */}}
{{- define "unsnag.hook" -}}
helm.sh/hook: {{ .events }}
helm.sh/hook-delete-policy: before-hook-creation{{ if .delete }},hook-succeeded{{ end }}
{{- end -}}

{{/* Annotations that keep Helm, Argo CD and Flux from deleting an object. */}}
{{- define "unsnag.keep" -}}
argocd.argoproj.io/compare-options: IgnoreExtraneous
argocd.argoproj.io/sync-options: Prune=false,Delete=false
helm.sh/resource-policy: keep
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end -}}

{{/* A role and its binding to the ServiceAccount. With no namespace, both are cluster-wide. */}}
{{- define "unsnag.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $metadata := dict "name" .name "labels" (include "unsnag.labels" .root | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "unsnag.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end -}}
