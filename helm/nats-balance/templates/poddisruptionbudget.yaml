{{- if gt (int .Values.replicaCount) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "nats-balance.exporterLabels" . | nindent 6 }}
{{- end }}
