apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
data:
  config.yaml: |
    {{- (include "nats-balance.exporterSettings" . | fromJson).config | toYaml | nindent 4 }}
