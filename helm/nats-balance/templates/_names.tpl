{{- define "nats-balance.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-nats-balance" .Release.Name) (contains "nats-balance" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* Takes the root, a suffix of five letters and the greatest length. A hash keeps long names apart. */}}
{{- define "nats-balance.suffixedName" -}}
{{- $name := include "nats-balance.fullname" (first .) -}}
{{- if gt (len $name) (sub (last .) 6) -}}
{{- $name = printf "%s-%s" ($name | trunc (int (sub (last .) 13)) | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name }}-{{ index . 1 }}
{{- end }}

{{/* A CronJob's name may have 52 characters. */}}
{{- define "nats-balance.applyName" -}}
{{- include "nats-balance.suffixedName" (list . "apply" 52) -}}
{{- end }}

{{/* The name is not "nats", or the NATS chart's Services would select these pods. */}}
{{- define "nats-balance.releaseLabels" -}}
app.kubernetes.io/name: nats-balance
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nats-balance.exporterLabels" -}}
{{ include "nats-balance.releaseLabels" . }}
app.kubernetes.io/component: exporter
{{- end }}

{{/* Takes the root and any further labels. */}}
{{- define "nats-balance.labels" -}}
{{- $root := first . -}}
{{- $labels := include "nats-balance.releaseLabels" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- range append (rest .) $root.Values.commonLabels -}}
{{- $labels = merge $labels (. | default dict) -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end }}

{{- define "nats-balance.natsNamespace" -}}
{{- .Values.nats.namespace | default .Release.Namespace -}}
{{- end }}

{{/* As the official NATS chart names its objects. */}}
{{- define "nats-balance.natsFullname" -}}
{{- $release := .Values.nats.release -}}
{{- .Values.nats.fullname | default (ternary $release (printf "%s-nats" $release) (contains "nats" $release)) -}}
{{- end }}
