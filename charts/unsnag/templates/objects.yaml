{{- /* Policies and Runbooks. They are ordinary objects, so that every tool compares, updates and prunes them. */}}
{{- $kinds := dict "policies" "RemediationPolicy" "multiClusterPolicies" "MultiClusterPolicy" "runbooks" "Runbook" }}
{{- $wanted := dict "policies" dict "multiClusterPolicies" dict "runbooks" dict }}

{{- range $value := list "policies" "multiClusterPolicies" }}
  {{- range $name, $entry := get $.Values $value | default dict }}
    {{- if and (kindIs "map" $entry) (dig "enabled" true $entry) }}
      {{- if not $entry.spec }}{{ fail (printf "%s.%s.spec is missing" $value $name) }}{{ end }}
      {{- if $.Values.accessOnly }}
        {{- fail (printf "accessOnly installs no operator, so it takes no %s: set them where the operator runs" $value) }}
      {{- end }}
      {{- $_ := set (get $wanted $value) $name $entry.spec }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and $wanted.multiClusterPolicies (not (.Values.clusters).sources) }}
  {{- fail "multiClusterPolicies needs clusters.sources, which says where to find the managed clusters" }}
{{- end }}
{{- if not .Values.accessOnly }}
  {{- range $name, $it := include "unsnag.runbooks" . | fromJson }}{{ $_ := set $wanted.runbooks $name $it.spec }}{{ end }}
{{- end }}

{{- $tooEarly := list }}
{{- range $value, $kind := $kinds }}
  {{- $specs := get $wanted $value }}
  {{- range $name, $spec := $specs }}
---
apiVersion: unsnag.dev/v1alpha1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  labels: {{- include "unsnag.labels" $ | nindent 4 }}
  annotations:
    # The operator's own wave. In an earlier one, Argo CD would wait for a status that nothing writes yet.
    argocd.argoproj.io/sync-wave: "1"
spec: {{- toYaml $spec | nindent 2 }}
  {{- end }}
  {{- if $.Capabilities.APIVersions.Has (print "unsnag.dev/v1alpha1/" $kind) }}
    {{- include "unsnag.replaceHooks" (dict "root" $ "kind" $kind "specs" $specs) }}
  {{- else if and $specs (include "unsnag.isLive" $) }}
    {{- $tooEarly = append $tooEarly (print $value "=null") }}
  {{- end }}
{{- end }}

{{- if and $tooEarly .Values.crds.install }}
  {{- fail (printf "Helm cannot create an object along with its CRD, so this takes two steps. 1. Run this command with `--set %s` at its end. 2. Run it as it is, with `upgrade` in place of `install`." (join "," $tooEarly)) }}
{{- else if $tooEarly }}
  {{- fail "crds.install is false, and the cluster lacks unsnag's CRDs. Apply them first: kubectl apply --server-side -f crds/" }}
{{- end }}
