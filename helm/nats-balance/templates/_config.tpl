{{/*
Turns a login from the values into its config section, and the Secret keys that this names.
Takes the folder to mount them under, and the login.
*/}}
{{- define "nats-balance.login" -}}
{{- $folder := first . -}}
{{- $login := last . | default dict -}}
{{- $config := dict -}}
{{- $sources := list -}}
{{- $tls := dict -}}
{{- $parts := list
  (list $login $config
    (dict "url" "url" "user" "user" "tlsFirst" "tls_first" "apiPrefix" "api_prefix")
    (dict "passwordKey" "password_file" "tokenKey" "token_file" "credsKey" "creds_file" "nkeyKey" "nkey_file"))
  (list ($login.tls | default dict) $tls
    (dict "serverName" "server_name" "insecureSkipVerify" "insecure_skip_verify")
    (dict "caKey" "ca_file" "certKey" "cert_file" "keyKey" "key_file"))
-}}
{{- range $part := $parts -}}
  {{- $given := index $part 0 -}}
  {{- $section := index $part 1 -}}
  {{- range $value, $setting := index $part 2 -}}
    {{- with get $given $value }}{{ $_ := set $section $setting . }}{{ end -}}
  {{- end -}}
  {{- $items := list -}}
  {{- range $value, $setting := index $part 3 -}}
    {{- with get $given $value -}}
      {{- $path := printf "%s/%s" $folder $setting -}}
      {{- $items = append $items (dict "key" . "path" $path) -}}
      {{- $_ := set $section $setting (printf "/etc/nats-balance/secrets/%s" $path) -}}
    {{- end -}}
  {{- end -}}
  {{- if $items -}}
    {{- $sources = append $sources (dict "secret" (dict "name" $given.existingSecret "items" $items)) -}}
  {{- end -}}
{{- end -}}
{{- with $tls }}{{ $_ := set $config "tls" . }}{{ end -}}
{{- toJson (dict "config" $config "sources" $sources) -}}
{{- end }}

{{/* The config without accounts, and the Secret keys that it names. */}}
{{- define "nats-balance.sharedSettings" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- range $key, $instead := dict "accounts" "apply.accounts, or accounts for the exporter" "listen" "service.port" "web_config_file" "web.existingSecret" "state_dir" "state" -}}
  {{- if hasKey $config $key }}{{ fail (printf "config.%s cannot be set; use %s" $key $instead) }}{{ end -}}
{{- end -}}
{{- if not $config.targets -}}
  {{- $scheme := ternary "dns+https" "dns+http" .Values.nats.monitorTls -}}
  {{- $host := printf "%s-headless.%s.svc" (include "nats-balance.natsFullname" .) (include "nats-balance.natsNamespace" .) -}}
  {{- $_ := set $config "targets" (list (printf "%s://%s:%d" $scheme $host (int .Values.nats.monitorPort))) -}}
{{- end -}}
{{- $sources := list -}}
{{- range $name, $given := .Values.credentials -}}
  {{- $login := include "nats-balance.login" (list $name $given) | fromJson -}}
  {{- with $login.config }}{{ $config = mergeOverwrite $config (dict $name .) }}{{ end -}}
  {{- $sources = concat $sources $login.sources | default list -}}
{{- end -}}
{{- toJson (dict "config" $config "sources" $sources) -}}
{{- end }}

{{/* The same, with logins. Takes the root context, and the accounts. */}}
{{- define "nats-balance.settingsWithAccounts" -}}
{{- $logins := last . | default dict -}}
{{- with first . -}}
{{- $settings := include "nats-balance.sharedSettings" . | fromJson -}}
{{- $url := printf "nats://%s.%s.svc:%d" (include "nats-balance.natsFullname" .) (include "nats-balance.natsNamespace" .) (int .Values.nats.clientPort) -}}
{{- $accounts := dict -}}
{{- range $id, $given := $logins -}}
  {{- /* An account's id may hold any character, so it is kept out of paths. */ -}}
  {{- $login := include "nats-balance.login" (list (printf "account-%d" (len $accounts)) $given) | fromJson -}}
  {{- $_ := set $accounts $id (merge $login.config (dict "url" $url)) -}}
  {{- $_ = set $settings "sources" (concat $settings.sources $login.sources | default list) -}}
{{- end -}}
{{- with $accounts }}{{ $_ := set $settings.config "accounts" . }}{{ end -}}
{{- toJson $settings -}}
{{- end -}}
{{- end }}

{{- define "nats-balance.exporterSettings" -}}
{{- $settings := include "nats-balance.settingsWithAccounts" (list . .Values.accounts) | fromJson -}}
{{- with .Values.verify -}}
{{- if .enabled -}}
  {{- if not $.Values.accounts }}{{ fail "verify.enabled needs at least one account in accounts" }}{{ end -}}
  {{- $verify := dict "enabled" true "every" .every "rate" .rate "exclude_streams" .excludeStreams -}}
  {{- with .window }}{{ $_ := set $verify "window" . }}{{ end -}}
  {{- $_ := set $settings.config "verify" (mergeOverwrite $verify ($settings.config.verify | default dict)) -}}
{{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end }}

{{- define "nats-balance.applySettings" -}}
{{- if not .Values.apply.accounts }}{{ fail "apply.enabled needs at least one account in apply.accounts" }}{{ end -}}
{{- include "nats-balance.settingsWithAccounts" (list . .Values.apply.accounts) -}}
{{- end }}
