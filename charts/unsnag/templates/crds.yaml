{{- if and .Values.crds.install (not .Values.accessOnly) }}
{{- /* Under templates/, Helm upgrades them. Deleting them would delete every policy and record. */}}
{{- $metadata := printf "\nmetadata:\n  annotations:%s\n" (include "unsnag.keep" . | nindent 4) }}
{{ .Files.Get "files/crds.yaml" | replace "\nmetadata:\n" $metadata }}
{{- end }}
