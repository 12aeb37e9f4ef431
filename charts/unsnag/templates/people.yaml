{{- if not .Values.accessOnly }}
# Roles to bind to people. Neither is aggregated, since records are cluster-scoped and quote any namespace's Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "unsnag.name" . }}-viewer
  labels: {{- include "unsnag.labels" . | nindent 4 }}
rules:
  - {apiGroups: [unsnag.dev], resources: [remediationpolicies, multiclusterpolicies, remediations, runbooks], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "unsnag.name" . }}], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "unsnag.name" . }}-approver
  labels: {{- include "unsnag.labels" . | nindent 4 }}
rules:
  - {apiGroups: [unsnag.dev], resources: [remediationpolicies, multiclusterpolicies, remediations, runbooks], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "unsnag.name" . }}], verbs: [get, list]}
  - {apiGroups: [unsnag.dev], resources: [remediations], verbs: [patch, update]}
{{- end }}
