{{- $name := include "unsnag.name" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "unsnag.metadata" (list . dict) }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- $cluster := list
  (dict "apiGroups" (list "unsnag.dev") "resources" (list "remediationpolicies" "runbooks") "verbs" (list "get" "list" "watch"))
  (dict "apiGroups" (list "unsnag.dev") "resources" (list "remediationpolicies/status" "runbooks/status") "verbs" (list "patch"))
  (dict "apiGroups" (list "unsnag.dev") "resources" (list "remediations") "verbs" (list "get" "list" "watch" "create" "delete"))
  (dict "apiGroups" (list "unsnag.dev") "resources" (list "remediations/status") "verbs" (list "update"))
}}
{{- if .Values.accessOnly }}
  {{- /* Policies and records are in the operator's cluster. Most clusters let everyone review their own access. */}}
  {{- $cluster = list (dict "apiGroups" (list "authorization.k8s.io") "resources" (list "selfsubjectaccessreviews") "verbs" (list "create")) }}
{{- end }}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get")) }}
{{- $namespaced := list }}
{{- range $area, $rights := .Files.Get "files/rights.yaml" | fromYaml }}
  {{- $levels := get (dict "None" list "Observe" (list "Observe") "Repair" (list "Observe" "Repair")) (get $.Values.access $area | default "None") }}
  {{- if not (or $.Values.targetKubeconfig.secretName (and $.Values.namespaces (eq $area "placements"))) }}
    {{- range $levels }}
      {{- range dig . "cluster" list $rights }}{{ $cluster = append $cluster (omit . "requiredFor") }}{{ end }}
      {{- range dig . "namespaced" list $rights }}{{ $namespaced = append $namespaced (omit . "requiredFor") }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range include "unsnag.runbooks" . | fromJson }}
  {{- $rules := list (dict "apiGroups" (list .group) "resources" (list .resource) "verbs" (list "get" "list" "watch")) }}
  {{- range .related }}
    {{- $rules = append $rules (dict "apiGroups" (list .group) "resources" (list .resource) "verbs" (list "get" "list" "watch")) }}
  {{- end }}
  {{- if .repairs }}
    {{- $rules = concat $rules (list
      (dict "apiGroups" (list .group) "resources" (list .resource) "verbs" (list "patch"))
      (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "create" "patch" "delete"))
    ) }}
  {{- end }}
  {{- if not $.Values.targetKubeconfig.secretName }}
    {{- if eq .scope "Namespaced" }}
      {{- $namespaced = concat $namespaced $rules }}
    {{- else if not $.Values.namespaces }}
      {{- $cluster = append (concat $cluster $rules) (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (include "unsnag.restoresPods" .) (not .Values.targetKubeconfig.secretName) }}
  {{- $namespaced = append $namespaced (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "patch")) }}
{{- end }}
{{- if $namespaced }}
  {{- $namespaced = concat $namespaced (list
    (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "get"))
    (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create"))
  ) }}
{{- end }}
{{- with (.Values.clusters).sources }}
  {{- $cluster = concat $cluster (list
    (dict "apiGroups" (list "unsnag.dev") "resources" (list "multiclusterpolicies") "verbs" (list "get" "list" "watch"))
    (dict "apiGroups" (list "unsnag.dev") "resources" (list "multiclusterpolicies/status") "verbs" (list "patch"))
  ) }}
  {{- $sources := list
    (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "list" "watch"))
    (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create"))
  }}
  {{- if has "cluster-api" . }}
    {{- $sources = append $sources (dict "apiGroups" (list "cluster.x-k8s.io") "resources" (list "clusters" "machines" "machinepools") "verbs" (list "list" "watch")) }}
  {{- end }}
  {{- if has "greenhouse" . }}
    {{- $sources = append $sources (dict "apiGroups" (list "greenhouse.sap") "resources" (list "clusters") "verbs" (list "list" "watch")) }}
  {{- end }}
  {{- range $.Values.clusters.namespaces }}
    {{- include "unsnag.grant" (dict "root" $ "name" (print $name "-clusters") "namespace" . "rules" $sources) }}
  {{- else }}
    {{- $namespaced = concat $namespaced $sources }}
  {{- end }}
{{- end }}
{{- if $namespaced }}
  {{- range .Values.namespaces }}
    {{- include "unsnag.grant" (dict "root" $ "name" $name "namespace" . "rules" (uniq $namespaced)) }}
  {{- else }}
    {{- $cluster = concat $cluster $namespaced }}
  {{- end }}
{{- end }}
{{- include "unsnag.grant" (dict "root" . "name" $name "rules" (uniq $cluster)) }}

{{- /* Repairs of DaemonSets share one Lease, which keeps them off each other's nodes. */}}
{{- if and .Values.namespaces (eq .Values.access.workloads "Repair") (not .Values.targetKubeconfig.secretName) }}
  {{- $nodes := list
    (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create"))
    (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list "unsnag-repair-nodes") "verbs" (list "get" "list" "watch" "patch" "delete"))
  }}
  {{- include "unsnag.grant" (dict "root" . "name" (print $name "-nodes") "namespace" "kube-public" "rules" $nodes) }}
{{- end }}

{{- $lease := list
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create"))
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list $name) "verbs" (list "get" "patch"))
}}
{{- if not .Values.accessOnly }}
  {{- include "unsnag.grant" (dict "root" . "name" (print $name "-leader") "namespace" .Release.Namespace "rules" $lease) }}
{{- end }}
