{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
{{- $relabelings := $monitor.relabelings | default list }}
{{- with $monitor.system }}
{{- $relabelings = prepend $relabelings (dict "action" "replace" "targetLabel" "nats_system" "replacement" (replace "$" "$$" .)) }}
{{- end -}}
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
      {{- with $relabelings }}
      relabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "interval" "scrapeTimeout" "metricRelabelings" "tlsConfig" "basicAuth" }}
      {{- with get $monitor $key }}
      {{- toYaml (dict $key .) | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
