{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nats-balance.exporterLabels" . | nindent 6 }}
  endpoints:
    - port: http
      scheme: {{ ternary "https" "http" .Values.web.tls }}
      {{- include "nats-balance.scrape" . | trim | nindent 6 }}
      {{- range $key := list "tlsConfig" "basicAuth" }}
      {{- with get $monitor $key }}
      {{- toYaml (dict $key .) | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
