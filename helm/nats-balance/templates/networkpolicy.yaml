{{- $guard := include "nats-balance.guardValues" . | fromJson }}
{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "nats-balance.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 7778, protocol: TCP}
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- if and $guard.enabled $guard.exporter }}
        - podSelector:
            matchLabels: {{- include "nats-balance.guardLabels" $ | nindent 14 }}
        {{- end }}
      {{- end }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ include "nats-balance.natsNamespace" . | quote }}
      ports:
        - {port: {{ .Values.nats.monitorPort }}, protocol: TCP}
        - {port: {{ .Values.nats.clientPort }}, protocol: TCP}
    {{- with .Values.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
