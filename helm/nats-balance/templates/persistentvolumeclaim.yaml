{{- $claim := include "nats-balance.stateClaim" . }}
{{- if and $claim (not .Values.state.persistence.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.state.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.state.persistence.size | default "1Gi" | quote }}
{{- end }}
