{{/* The guard's values. `helm upgrade --reuse-values` brings none of a newer chart's defaults. */}}
{{- define "nats-balance.guardValues" -}}
{{- $defaults := dict "replicaCount" 2 "failurePolicy" "Ignore" "timeoutSeconds" 10 "maxPods" 16 "port" 443 "certManager" dict "clientCertificate" (dict "caKey" "ca.crt") -}}
{{- $guard := mergeOverwrite $defaults (deepCopy (.Values.guard | default dict)) -}}
{{- $_ := set $guard "statefulSet" ($guard.statefulSet | default (include "nats-balance.natsFullname" .)) -}}
{{- if and (not $guard.exporter) (.Values.verify | default dict).enabled (not .Values.web.existingSecret) -}}
  {{- $_ = set $guard "exporter" (printf "http://%s.%s.svc:%d" (include "nats-balance.fullname" .) .Release.Namespace (int .Values.service.port)) -}}
{{- end -}}
{{- toJson $guard -}}
{{- end }}

{{- define "nats-balance.guardName" -}}
{{- include "nats-balance.suffixedName" (list . "guard" 63) -}}
{{- end }}

{{- define "nats-balance.guardHost" -}}
{{- include "nats-balance.guardName" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The two makers of a certificate cannot share a Secret. */}}
{{- define "nats-balance.guardSecret" -}}
{{- $guard := include "nats-balance.guardValues" . | fromJson -}}
{{- include "nats-balance.guardName" . }}-{{ ternary "issued" "tls" (eq true (default false $guard.certManager.enabled)) -}}
{{- end }}

{{- define "nats-balance.guardLabels" -}}
{{ include "nats-balance.releaseLabels" . }}
app.kubernetes.io/component: guard
{{- end }}

{{/* Takes the root, and may take another name and namespace. */}}
{{- define "nats-balance.guardMetadata" -}}
name: {{ .name | default (include "nats-balance.guardName" .root) }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels: {{- include "nats-balance.labels" (list .root (dict "app.kubernetes.io/component" "guard") .labels) | nindent 2 }}
{{- end }}

{{- define "nats-balance.guardSettings" -}}
{{- $guard := include "nats-balance.guardValues" . | fromJson -}}
{{- $settings := include "nats-balance.sharedSettings" . | fromJson -}}
{{- $own := dict "namespace" (include "nats-balance.natsNamespace" .) "statefulset" $guard.statefulSet "lease" (include "nats-balance.guardName" .) -}}
{{- with $guard.serverNamePrefix }}{{ $_ := set $own "server_prefix" . }}{{ end -}}
{{- with $guard.clientCertificate.names }}{{ $_ := set $own "client_names" . }}{{ end -}}
{{- $_ := set $settings.config "guard" (merge $own ($settings.config.guard | default dict)) -}}
{{- toJson $settings -}}
{{- end }}
