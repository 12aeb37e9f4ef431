{{- if not .Values.accessOnly }}
{{- $name := include "unsnag.name" . }}
{{- $target := .Values.targetKubeconfig.secretName }}
{{- $prometheus := .Values.prometheus | default dict }}
{{- $webhook := (.Values.notifications).secretName }}
apiVersion: apps/v1
kind: Deployment
{{ include "unsnag.metadata" (list . dict) }}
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
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- if or .Values.hostNetwork .Values.dnsPolicy }}
      dnsPolicy: {{ .Values.dnsPolicy | default "ClusterFirstWithHostNet" }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: unsnag
          {{- with .Values.image }}
          image: {{ ternary (print .repository ":" (.tag | default $.Chart.AppVersion)) (print .repository "@" .digest) (empty .digest) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - run
            - --install={{ $name }}
            {{- /* Even one replica has a twin during an upgrade. */}}
            - --leader-elect
            - --leader-elect-namespace={{ .Release.Namespace }}
            - --listen=:{{ .Values.metrics.port }}
            - --keep-closed={{ int .Values.records.keepClosed }}
            - --keep-closed-for={{ .Values.records.keepClosedFor }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- with (.Values.clusters).sources }}
            - --clusters={{ join "," . }}
            {{- end }}
            {{- with (.Values.clusters).namespaces }}
            - --cluster-namespaces={{ join "," . }}
            {{- end }}
            {{- if $target }}
            - --target-kubeconfig=/etc/unsnag/target/kubeconfig
            {{- end }}
            {{- if $webhook }}
            - --notify-url-file=/etc/unsnag/notifications/url
            {{- end }}
            {{- with $prometheus.url }}
            - {{ print "--prometheus-url=" . | quote }}
            {{- end }}
            {{- if $prometheus.secretName }}
            {{- if not $prometheus.url }}{{ fail "prometheus.secretName needs prometheus.url" }}{{ end }}
            - --prometheus-headers-file=/etc/unsnag/prometheus/headers
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or $target $webhook }}
          {{- /* No subPath: the kubelet would never refresh the file. */}}
          volumeMounts:
            {{- if $target }}
            - {name: target, mountPath: /etc/unsnag/target, readOnly: true}
            {{- end }}
            {{- if $webhook }}
            - {name: notifications, mountPath: /etc/unsnag/notifications, readOnly: true}
            {{- end }}
            {{- if $prometheus.secretName }}
            - {name: prometheus, mountPath: /etc/unsnag/prometheus, readOnly: true}
            {{- end }}
      volumes:
        {{- with $prometheus.secretName }}
        - name: prometheus
          secret:
            secretName: {{ quote . }}
            items:
              - {key: headers, path: headers}
        {{- end }}
        {{- if $target }}
        - name: target
          secret:
            secretName: {{ $target | quote }}
            items:
              - {key: {{ .Values.targetKubeconfig.key | quote }}, path: kubeconfig}
        {{- end }}
        {{- if $webhook }}
        - name: notifications
          secret:
            secretName: {{ $webhook | quote }}
            items:
              - {key: url, path: url}
        {{- end }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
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
