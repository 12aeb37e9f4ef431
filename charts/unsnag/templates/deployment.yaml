{{- if not .Values.accessOnly }}
apiVersion: apps/v1
kind: Deployment
{{ include "unsnag.metadata" (list . dict) }}
  annotations:
    # Argo CD deletes the last wave first, and waits for it. So the operator keeps its rights while it stops.
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # The new pod may need the node's port that the old one holds.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "unsnag.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "unsnag.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "unsnag.pod" (list . false) | nindent 6 }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "unsnag.selector" . | nindent 14 }}
      {{- end }}
{{- /* Argo CD excludes Leases, and would warn of this one for ever. */}}
{{- if include "unsnag.isLive" . }}
---
# The operator would create it. It is here so that an uninstall takes it away.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "unsnag.metadata" (list . dict) }}
{{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "unsnag.metadata" (list . dict) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "unsnag.selector" . | nindent 6 }}
{{- end }}
{{- end }}
