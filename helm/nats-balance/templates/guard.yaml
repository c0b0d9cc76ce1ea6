{{- $guard := include "nats-balance.guardValues" . | fromJson }}
{{- if $guard.enabled }}
{{- $name := include "nats-balance.guardName" . }}
{{- $metadata := include "nats-balance.guardMetadata" (dict "root" .) }}
{{- $settings := include "nats-balance.guardSettings" . | fromJson }}
{{- $client := $guard.clientCertificate }}
{{- $tls := dict "cert_file" "/etc/nats-balance/tls/tls.crt" "key_file" "/etc/nats-balance/tls/tls.key" }}
{{- if $client.existingSecret }}
{{- /* Probes and scrapes have no certificate. /admit refuses a request without one. */}}
{{- $tls = merge $tls (dict "client_auth_type" "VerifyClientCertIfGiven" "client_ca_file" "/etc/nats-balance/client/ca.crt") }}
{{- else if $client.names }}
{{- fail "guard.clientCertificate.names needs guard.clientCertificate.existingSecret" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- $metadata | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $settings.config | nindent 4 }}
  web.yaml: |
    {{- toYaml (dict "tls_server_config" $tls) | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- $metadata | nindent 2 }}
spec:
  replicas: {{ int $guard.replicaCount }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "nats-balance.guardLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nats-balance.labels" (list . (dict "app.kubernetes.io/component" "guard") .Values.podLabels) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (toJson $settings.config | sha256sum)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      {{- include "nats-balance.pod" (dict "Values" (omit .Values "serviceAccountName")) | nindent 6 }}
      {{- if not .Values.affinity }}
      {{- include "nats-balance.apart" (include "nats-balance.guardLabels" .) | nindent 6 }}
      {{- end }}
      containers:
        - name: guard
          {{- include "nats-balance.container" . | nindent 10 }}
          args:
            - guard
            - --config=/etc/nats-balance/config/config.yaml
            - --web.config.file=/etc/nats-balance/config/web.yaml
            {{- with $guard.exporter }}
            - {{ printf "--exporter=%s" . | quote }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: 7778}
          {{- /* A drain evicts this pod and a NATS pod together. It must answer until it has left the Service. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
          volumeMounts:
            {{- include "nats-balance.mounts" (list . $settings) | nindent 12 }}
            - {name: guard-tls, mountPath: /etc/nats-balance/tls, readOnly: true}
            {{- if $client.existingSecret }}
            - {name: guard-client, mountPath: /etc/nats-balance/client, readOnly: true}
            {{- end }}
      volumes:
        {{- include "nats-balance.volumes" (list . $name $settings) | nindent 8 }}
        - name: guard-tls
          secret:
            secretName: {{ include "nats-balance.guardSecret" . }}
        {{- if $client.existingSecret }}
        - name: guard-client
          projected:
            sources:
              - secret:
                  name: {{ quote $client.existingSecret }}
                  items:
                    - {key: {{ quote $client.caKey }}, path: ca.crt}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata | nindent 2 }}
spec:
  selector: {{- include "nats-balance.guardLabels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ int $guard.port }}, targetPort: https}
{{- if gt (int $guard.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nats-balance.guardLabels" . | nindent 6 }}
{{- end }}
{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "nats-balance.guardMetadata" (dict "root" . "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "nats-balance.guardLabels" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      tlsConfig:
        serverName: {{ include "nats-balance.guardHost" . }}
        ca:
          secret: {name: {{ include "nats-balance.guardSecret" . }}, key: ca.crt}
      {{- include "nats-balance.scrape" . | trim | nindent 6 }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
{{- /* It adds to the release's policy. No selector can name the API server. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nats-balance.guardLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 7778, protocol: TCP}
  egress:
    - ports:
        - {port: 443, protocol: TCP}
        - {port: 6443, protocol: TCP}
    {{- if $guard.exporter }}
    - to:
        - podSelector:
            matchLabels: {{- include "nats-balance.exporterLabels" . | nindent 14 }}
      ports:
        - {port: 7778, protocol: TCP}
    {{- end }}
{{- end }}
{{- end }}
