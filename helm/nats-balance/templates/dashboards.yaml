{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nats-balance.fullname" . }}-dashboards
  namespace: {{ .Values.dashboards.namespace | default .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list . .Values.dashboards.labels) | nindent 4 }}
  {{- with .Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  {{ base $path }}: {{ $.Files.Get $path | mustFromJson | toJson | quote }}
  {{- else }}
  {{- fail "files/dashboards is missing; it is a symbolic link to dashboards/" }}
  {{- end }}
{{- end }}
