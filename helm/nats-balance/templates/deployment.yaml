{{- $settings := include "nats-balance.exporterSettings" . | fromJson }}
{{- $web := .Values.web }}
{{- if and $web.tls (not $web.existingSecret) }}{{ fail "web.tls needs web.existingSecret" }}{{ end }}
{{- $hasState := (.Values.state | default dict).enabled }}
{{- $claim := include "nats-balance.stateClaim" . }}
{{- $annotations := dict "checksum/config" (toJson $settings.config | sha256sum) }}
{{- if and $hasState (not $claim) }}
{{- /* Or the emptyDir would keep the cluster autoscaler from removing the node. */}}
{{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "exporter-state" }}
{{- end }}
{{- $scheme := ternary "HTTPS" "HTTP" $web.tls -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if $claim }}
    {{- /* The old pod must have ended, and freed the state folder, before the new one starts. */}}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "nats-balance.exporterLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nats-balance.labels" (list . (dict "app.kubernetes.io/component" "exporter") .Values.podLabels) | nindent 8 }}
      annotations:
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "nats-balance.pod" . | nindent 6 }}
      {{- if not .Values.affinity }}
      {{- include "nats-balance.apart" (include "nats-balance.exporterLabels" .) | nindent 6 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: exporter
          {{- include "nats-balance.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/nats-balance/config/config.yaml
            {{- if $hasState }}
            - --state-dir=/var/lib/nats-balance
            {{- end }}
            {{- if $web.existingSecret }}
            - --web.config.file=/etc/nats-balance/web/{{ $web.configKey }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 7778}
          {{- /* No probe depends on NATS: the exporter is needed most when NATS is down. */}}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 10
          volumeMounts:
            {{- include "nats-balance.mounts" (list . $settings) | nindent 12 }}
            {{- if $hasState }}
            - {name: exporter-state, mountPath: /var/lib/nats-balance}
            {{- end }}
            {{- if $web.existingSecret }}
            - {name: web, mountPath: /etc/nats-balance/web, readOnly: true}
            {{- end }}
      volumes:
        {{- include "nats-balance.volumes" (list . (include "nats-balance.fullname" .) $settings) | nindent 8 }}
        {{- if $claim }}
        - name: exporter-state
          persistentVolumeClaim:
            claimName: {{ quote $claim }}
        {{- else if $hasState }}
        - name: exporter-state
          emptyDir: {}
        {{- end }}
        {{- with $web.existingSecret }}
        - name: web
          secret:
            secretName: {{ quote . }}
        {{- end }}
