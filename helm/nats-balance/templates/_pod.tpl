{{/* What all of the release's pods share. */}}
{{- define "nats-balance.pod" -}}
{{- /* A Service named nats-balance-* would set variables that read as settings. */ -}}
enableServiceLinks: false
{{- with .Values.podSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the labels of the instances that should be on different nodes. */}}
{{- define "nats-balance.apart" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- . | nindent 14 }}
{{- end }}

{{- define "nats-balance.container" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- range $key := list "securityContext" "resources" }}
{{- with get $.Values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and the settings. No subPath, so that rotated Secrets reach a running pod. */}}
{{- define "nats-balance.mounts" -}}
- {name: config, mountPath: /etc/nats-balance/config, readOnly: true}
{{- if (last .).sources }}
- {name: secrets, mountPath: /etc/nats-balance/secrets, readOnly: true}
{{- end }}
{{- with (first .).Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes the root, the ConfigMap's name and the settings. */}}
{{- define "nats-balance.volumes" -}}
- name: config
  configMap:
    name: {{ index . 1 }}
{{- with (last .).sources }}
- name: secrets
  projected:
    sources: {{- toYaml . | nindent 6 }}
{{- end }}
{{- with (first .).Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The name of the state's claim. Empty if the state is on an emptyDir, or off. */}}
{{- define "nats-balance.stateClaim" -}}
{{- $state := .Values.state | default dict -}}
{{- $persistence := $state.persistence | default dict -}}
{{- if or $persistence.enabled $persistence.existingClaim -}}
  {{- if not $state.enabled }}{{ fail "state.persistence needs state.enabled" }}{{ end -}}
  {{- if gt (int .Values.replicaCount) 1 }}{{ fail "state.persistence needs replicaCount 1, because exporters cannot share a state folder; install a second release for a second instance" }}{{ end -}}
  {{- $persistence.existingClaim | default (include "nats-balance.fullname" .) -}}
{{- end -}}
{{- end }}
