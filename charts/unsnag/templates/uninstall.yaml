{{- /*
`helm uninstall` takes the rights away without waiting for the operator's pod, so this Job undoes what is running first.
It is left out of `helm template`, whose output would be applied as an ordinary Job.
*/}}
{{- if and (not .Values.accessOnly) (include "unsnag.isLive" .) }}
{{- /* Another name keeps its pod out of the Deployment's and the Service's selectors. */}}
{{- $labels := merge (dict "app.kubernetes.io/name" "unsnag-undo") (include "unsnag.labels" . | fromYaml) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "unsnag.name" . | trunc 58 | trimSuffix "-" }}-undo
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- include "unsnag.hook" (dict "events" "pre-delete" "delete" true) | nindent 4 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 150
  template:
    metadata:
      labels: {{- merge $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "unsnag.pod" (list . true) | nindent 6 }}
{{- end }}
