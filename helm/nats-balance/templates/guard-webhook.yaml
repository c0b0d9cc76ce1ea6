{{- $guard := include "nats-balance.guardValues" . | fromJson }}
{{- if $guard.enabled }}
{{- /* An older API server drops matchConditions, and would send every pod's deletion here. */}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "guard.enabled needs Kubernetes 1.30 or later" }}
{{- end }}
{{- $name := include "nats-balance.guardName" . }}
{{- $host := include "nats-balance.guardHost" . }}
{{- $secret := include "nats-balance.guardSecret" . }}
{{- $metadata := include "nats-balance.guardMetadata" (dict "root" .) }}
{{- $authority := "" }}
{{- if $guard.certManager.enabled }}
{{- $issuer := $guard.certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) }}
{{- if not $guard.certManager.issuerRef }}
{{- /* A CA of its own, so that the webhook's caBundle holds through each renewal. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "nats-balance.guardMetadata" (dict "root" . "name" (printf "%s-ca" $name)) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "nats-balance.guardMetadata" (dict "root" . "name" (printf "%s-ca" $name)) | nindent 2 }}
spec:
  isCA: true
  commonName: nats-balance guard
  duration: 87600h
  secretName: {{ $name }}-ca
  issuerRef: {kind: Issuer, name: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- $metadata | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- $metadata | nindent 2 }}
spec:
  dnsNames: [{{ $host }}]
  secretName: {{ $secret }}
  issuerRef: {{ toJson $issuer }}
{{- else }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $secret).data }}
{{- if not $data }}
{{- $ca := genCA "nats-balance guard" 3650 }}
{{- $own := genSignedCert "nats-balance guard webhook" nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {{- include "nats-balance.guardMetadata" (dict "root" . "name" $secret) | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}.{{ .Release.Namespace }}
  labels: {{- include "nats-balance.labels" (list . (dict "app.kubernetes.io/component" "guard")) | nindent 4 }}
  {{- if $guard.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: pods.guard.nats-balance
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ $guard.failurePolicy }}
    timeoutSeconds: {{ int $guard.timeoutSeconds }}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, path: /admit, port: {{ int $guard.port }}}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ include "nats-balance.natsNamespace" . | quote }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods], scope: Namespaced}
    {{- /* By name, because an objectSelector matches nothing on an eviction. */}}
    matchConditions:
      - name: nats-pod
        expression: {{ printf "has(request.name) && request.name.matches(r'^%s-[0-9]+$')" (regexQuoteMeta $guard.statefulSet) | quote }}
      - name: eviction-or-rollout
        expression: >-
          request.operation == 'CREATE' || request.userInfo.username in
          ['system:serviceaccount:kube-system:statefulset-controller', 'system:kube-controller-manager']
{{- end }}
