{{/*
The value `runbooks`, checked and with the library's filled in, as a JSON object. Each has `spec`, `group`, `resource`,
`scope`, `repairs`, the `related` resources with their groups, and the `paths` that it may change, each as a list of keys.
*/}}
{{- define "unsnag.runbooks" -}}
{{- $all := dict }}
{{- $rules := .Files.Get "files/runbook-rules.yaml" | fromYaml }}
{{- range $name, $entry := .Values.runbooks }}
{{- if and (kindIs "map" $entry) (ne (get $entry "access") "None") }}
  {{- $at := print "runbooks." $name }}
  {{- $spec := $entry.spec }}{{ $resource := $entry.resource }}{{ $scope := $entry.scope }}
  {{- if not $spec }}
    {{- $file := $.Files.Get (printf "files/runbooks/%s.yaml" $name) | fromYaml }}
    {{- if not $file.spec }}
      {{- $names := list }}
      {{- range $path, $_ := $.Files.Glob "files/runbooks/*.yaml" }}{{ $names = append $names (base $path | trimSuffix ".yaml") }}{{ end }}
      {{- fail (printf "%s has no spec, and is not in the library, which has: %s" $at (join ", " $names)) }}
    {{- end }}
    {{- if or $resource $scope }}{{ fail (print $at " is from the library, so it takes only access") }}{{ end }}
    {{- $spec = $file.spec }}
    {{- $resource = get $file.metadata.annotations "unsnag.dev/resource" }}
    {{- $scope = get $file.metadata.annotations "unsnag.dev/scope" }}
  {{- end }}

  {{- if not $resource }}{{ fail (print $at ".resource is missing: give the plural of its kind, as `kubectl api-resources` shows it") }}{{ end }}
  {{- if not (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" $resource) }}
    {{- fail (print $at ".resource must be one lower-case plural, with no wildcard, group or subresource") }}
  {{- end }}
  {{- if not (regexMatch "^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[a-z][-a-z0-9]*$" $spec.target.apiVersion) }}
    {{- fail (print $at ".spec.target.apiVersion must be like example.com/v1, or v1") }}
  {{- end }}
  {{- $group := regexReplaceAll "/?[^/]*$" $spec.target.apiVersion "" }}
  {{- /* The right is to the resource, whatever kind the spec names. */}}
  {{- $kind := print $group "/" (get (dict "secrets" "Secret" "pods" "Pod") $resource | default $spec.target.kind) }}
  {{- range list $kind (print $group "/" $spec.target.kind) }}
    {{- with include "unsnag.refusal" (list $rules.targets .) }}{{ fail (print $at ": " .) }}{{ end }}
  {{- end }}

  {{- $related := list }}
  {{- range $spec.related }}
    {{- $plural := regexReplaceAll "([^aeiou])y$" (lower .kind) "${1}ie" }}
    {{- $plural = get ($entry.relatedResources | default dict) .as | default (print (regexReplaceAll "(s|x|ch|sh)$" $plural "${1}e") "s") }}
    {{- if not (and (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" $plural) (regexMatch "^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[a-z][-a-z0-9]*$" .apiVersion)) }}
      {{- fail (printf "%s: related %s needs an apiVersion like example.com/v1, and one lower-case plural" $at .as) }}
    {{- end }}
    {{- $of := regexReplaceAll "/?[^/]*$" .apiVersion "" }}
    {{- range list .kind (eq $plural "secrets" | ternary "Secret" .kind) }}
      {{- with include "unsnag.refusal" (list $rules.targets (print $of "/" .)) }}{{ fail (print $at ": related: " .) }}{{ end }}
    {{- end }}
    {{- $related = append $related (dict "group" $of "resource" $plural) }}
  {{- end }}

  {{- $repairs := eq (get $entry "access") "Repair" }}
  {{- $paths := list }}
  {{- if $repairs }}
    {{- if not $spec.repair }}{{ fail (print $at " has no spec.repair, so its access cannot be Repair: use Observe") }}{{ end }}
    {{- if and (eq $group "coordination.k8s.io") (eq $resource "leases") }}
      {{- fail (print $at ": unsnag may write only its own Leases, so its access cannot be Repair") }}
    {{- end }}
    {{- range $spec.repair.set }}
      {{- if not (regexMatch "^(/([^/~]|~[01])+)+$" .path) }}
        {{- fail (printf "%s: the path %q is not a JSON pointer such as /spec/paused. In a key, write ~1 for / and ~0 for ~" $at .path) }}
      {{- end }}
      {{- $path := .path }}
      {{- with include "unsnag.refusal" (list $rules.paths (print $kind " " $path)) }}
        {{- fail (printf "%s: the path %q is refused: %s" $at $path .) }}
      {{- end }}
      {{- $keys := list }}
      {{- range splitList "/" .path | rest }}{{ $keys = append $keys (replace "~1" "/" . | replace "~0" "~") }}{{ end }}
      {{- $paths = append $paths $keys }}
    {{- end }}
  {{- end }}
  {{- $_ := set $all $name (dict "spec" $spec "group" $group "resource" $resource "scope" ($scope | default "Namespaced") "repairs" $repairs "related" $related "paths" $paths) }}
{{- end }}
{{- end }}
{{- toJson $all }}
{{- end -}}

{{/* Takes a list of runbook-rules.yaml and a text. Gives why that is refused, or nothing. */}}
{{- define "unsnag.refusal" -}}
{{- $text := last . }}
{{- range first . }}{{ if regexMatch .match $text }}{{ .why | default "" }}{{ break }}{{ end }}{{ end }}
{{- end -}}

{{/* CEL that holds when an update changes only `paths` and the undo marker. Also takes `defaults`, as in patches.yaml. */}}
{{- define "unsnag.setsOnly" -}}
{{- $tree := dict "metadata" (dict "managedFields" true "generation" true "resourceVersion" true) }}
{{- range append .paths (list "metadata" "annotations" "unsnag.dev/undo") }}
  {{- $node := $tree }}
  {{- range . }}
    {{- if not (kindIs "map" (get $node .)) }}{{ $_ := set $node . dict }}{{ end }}
    {{- $node = get $node . }}
  {{- end }}
  {{- $_ := set $node "" true }}
{{- end }}
{{- include "unsnag.setsOnlyBelow" (dict "path" "" "tree" $tree "defaults" .defaults) }}
{{- end -}}

{{/*
One level of that. The key "" marks the end of a path, where only a scalar may change, so that /spec opens nothing below
it. Keys come from the values, and reach CEL only through toJson.
*/}}
{{- define "unsnag.setsOnlyBelow" -}}
{{- $new := print "variables.new" .path }}{{ $old := print "variables.old" .path }}
{{- $below := omit .tree "" }}
{{- $ways := list }}
{{- if .path }}
  {{- $ways = append $ways (printf "%s == %s" $new $old) }}
  {{- if hasKey .tree "" }}
    {{- $ways = append $ways (printf "[%s, %s].all(it, type(dyn(it.orValue(0))) != map && type(dyn(it.orValue(0))) != list)" $new $old) }}
  {{- end }}
  {{- $new = printf "dyn(%s.orValue({}))" $new }}{{ $old = printf "dyn(%s.orValue({}))" $old }}
{{- end }}
{{- if $below }}
  {{- $free := keys $below | sortAlpha | toJson }}
  {{- $all := list
    (printf "type(%s) == map && type(%s) == map" $new $old)
    (printf "%[1]s.all(k, k in %[3]s || (k in %[2]s ? %[1]s[k] == %[2]s[k] : %[1]s[k] in %[4]s))" $new $old $free (toJson .defaults))
    (printf "%[2]s.all(k, k in %[3]s || k in %[1]s)" $new $old $free) }}
  {{- range $key, $tree := $below }}
    {{- if kindIs "map" $tree }}
      {{- $all = append $all (include "unsnag.setsOnlyBelow" (dict "path" (printf "%s[?%s]" $.path (toJson $key)) "tree" $tree "defaults" $.defaults)) }}
    {{- end }}
  {{- end }}
  {{- $ways = append $ways (join "\n&& " $all) }}
{{- end -}}
({{ join "\n|| " $ways }})
{{- end -}}
