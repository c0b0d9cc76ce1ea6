apiVersion: v1
kind: Service
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list . (dict "app.kubernetes.io/component" "exporter")) | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "nats-balance.exporterLabels" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
