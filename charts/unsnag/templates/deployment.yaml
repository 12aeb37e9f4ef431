{{- $name := include "unsnag.name" . }}
apiVersion: apps/v1
kind: Deployment
{{ include "unsnag.metadata" (list . dict) }}
spec:
  replicas: {{ .Values.replicas }}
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
            {{- if .Values.targetKubeconfig.secretName }}
            - --target-kubeconfig=/etc/unsnag/target/kubeconfig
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
      {{- if .Values.targetKubeconfig.secretName }}
          volumeMounts:
            - {name: target, mountPath: /etc/unsnag/target, readOnly: true}
      volumes:
        - name: target
          secret:
            secretName: {{ .Values.targetKubeconfig.secretName | quote }}
            items:
              - {key: {{ .Values.targetKubeconfig.key | quote }}, path: kubeconfig}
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
---
# The operator would create it. It is here so that an uninstall takes it away.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "unsnag.metadata" (list . dict) }}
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
