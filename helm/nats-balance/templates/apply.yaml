{{- $apply := .Values.apply }}
{{- if $apply.enabled }}
{{- $name := include "nats-balance.applyName" . }}
{{- $settings := include "nats-balance.applySettings" . | fromJson -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml $settings.config | nindent 4 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
spec:
  schedule: {{ quote $apply.schedule }}
  suspend: {{ $apply.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  jobTemplate:
    spec:
      {{- /* A run that failed had its reason, so the next try is the next run. */}}
      backoffLimit: 0
      activeDeadlineSeconds: {{ int $apply.activeDeadlineSeconds }}
      ttlSecondsAfterFinished: 86400
      template:
        metadata:
          labels:
            {{- include "nats-balance.labels" (list . (dict "app.kubernetes.io/component" "apply") .Values.podLabels) | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          {{- include "nats-balance.pod" . | nindent 10 }}
          containers:
            - name: apply
              {{- include "nats-balance.container" . | nindent 14 }}
              args:
                - apply
                - --config=/etc/nats-balance/config/config.yaml
                - --unattended
                - --min-uptime={{ $apply.minUptime }}
                - --pace={{ $apply.pace }}
                {{- if eq ($apply.by | default "count") "load" }}
                - --by=load
                - --sample={{ $apply.sample | default "2m" }}
                {{- end }}
              {{- with concat (.Values.extraEnv | default list) ($apply.extraEnv | default list) }}
              env: {{- toYaml . | nindent 16 }}
              {{- end }}
              volumeMounts: {{- include "nats-balance.mounts" (list . $settings) | nindent 16 }}
          volumes: {{- include "nats-balance.volumes" (list . $name $settings) | nindent 12 }}
{{- end }}
