{{/* The spec of the operator's pod. Takes the root, and whether it is for the hook that runs before an uninstall. */}}
{{- define "unsnag.pod" -}}
{{- $root := first . }}{{ $isHook := last . }}
{{- with $root }}
{{- $name := include "unsnag.name" . }}
{{- $target := .Values.targetKubeconfig.secretName }}
{{- $prometheus := .Values.prometheus | default dict }}
{{- $webhook := (.Values.notifications).secretName -}}
serviceAccountName: {{ $name }}
enableServiceLinks: false
{{- if .Values.hostNetwork }}
hostNetwork: true
{{- end }}
{{- if or .Values.hostNetwork .Values.dnsPolicy }}
dnsPolicy: {{ .Values.dnsPolicy | default "ClusterFirstWithHostNet" }}
{{- end }}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
containers:
  - name: unsnag
    {{- with .Values.image }}
    image: {{ ternary (print .repository ":" (.tag | default $root.Chart.AppVersion)) (print .repository "@" .digest) (empty .digest) | quote }}
    imagePullPolicy: {{ .pullPolicy }}
    {{- end }}
    args:
      - run
      - --install={{ $name }}
      {{- /* Even one replica has a twin during an upgrade. */}}
      - --leader-elect
      - --leader-elect-namespace={{ .Release.Namespace }}
      - {{ $isHook | ternary "--undo-and-exit" (print "--listen=:" .Values.metrics.port) }}
      {{- if not (kindIs "invalid" .Values.records.keepClosed) }}
      - --keep-closed={{ int .Values.records.keepClosed }}
      {{- end }}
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
      {{- with .Values.notifications.format }}
      - --notify-format={{ . }}
      {{- end }}
      {{- end }}
      {{- with $prometheus.url }}
      - {{ print "--prometheus-url=" . | quote }}
      {{- end }}
      {{- if $prometheus.secretName }}
      {{- if not $prometheus.url }}{{ fail "prometheus.secretName needs prometheus.url" }}{{ end }}
      - --prometheus-headers-file=/etc/unsnag/prometheus/headers
      {{- end }}
    {{- with .Values.extraEnv }}
    env: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- if not $isHook }}
    ports:
      - {name: metrics, containerPort: {{ .Values.metrics.port }}}
    livenessProbe:
      httpGet: {path: /healthz, port: metrics}
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {path: /readyz, port: metrics}
      timeoutSeconds: 5
    {{- end }}
    resources: {{- toYaml .Values.resources | nindent 6 }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
{{- if or $target $webhook $prometheus.secretName }}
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
{{- with get $root.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
