{{- $values := .Values.prometheusRule }}
{{- if $values.enabled }}
{{- /* Narrowed to this release, so that several releases do not each alert on every system. */}}
{{- $selector := $values.selector | default (printf "job=%q, namespace=%q" (include "nats-balance.fullname" .) .Release.Namespace) }}
{{- $hasGuard := (.Values.guard | default dict).enabled }}
{{- $guardSelector := $values.guardSelector | default (printf "job=%q, namespace=%q" (include "nats-balance.guardName" .) .Release.Namespace) }}
{{- $runbookBase := required "set prometheusRule.runbookBaseUrl to an address of the runbooks that the person on call can open, such as https://nats-balance.example.com/runbooks. http://localhost:7778/runbooks works only through kubectl port-forward." $values.runbookBaseUrl }}
{{- $overrides := $values.alerts | default dict }}
{{- $document := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $names := list }}
{{- range $group := required "files/rules.yaml is missing; it is a symbolic link to alerts/rules.yaml" $document.groups }}
  {{- $kept := list }}
  {{- range $rule := $group.rules }}
    {{- $isGuards := contains `job=~".*nats-balance.*-guard"` $rule.expr }}
    {{- $_ := set $rule "expr" ($rule.expr | replace `job!=""` $selector | replace `job=~".*nats-balance.*"` $selector | replace `job=~".*nats-balance.*-guard"` $guardSelector) }}
    {{- if eq ($rule.alert | default "") "NatsBalanceGuardDown" }}
      {{- /* Here it is known that there should be one. */}}
      {{- $_ = set $rule "expr" (printf "%sor on () absent(up{%s})" $rule.expr $guardSelector) }}
    {{- end }}
    {{- $override := dict }}
    {{- if $rule.alert }}
      {{- $names = append $names $rule.alert }}
      {{- $override = get $overrides $rule.alert | default dict }}
      {{- $runbook := printf "%s/%s%s" (trimSuffix "/" $runbookBase) (base $rule.annotations.runbook_url) $values.runbookSuffix }}
      {{- $_ = mergeOverwrite $rule.annotations (dict "runbook_url" $runbook) ($override.annotations | default dict) }}
      {{- $_ = mergeOverwrite $rule.labels ($values.alertLabels | default dict) ($override.labels | default dict) (pick $override "severity") }}
      {{- with $override.for }}{{ $_ = set $rule "for" . }}{{ end }}
      {{- with $override.keepFiringFor }}{{ $_ = set $rule "keep_firing_for" . }}{{ end }}
    {{- end }}
    {{- if and (dig "enabled" true $override) (or $hasGuard (not $isGuards)) }}{{ $kept = append $kept $rule }}{{ end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- range $name := keys $overrides }}
  {{- if not (has $name $names) }}
    {{- fail (printf "prometheusRule.alerts.%s names no alert; they are %s" $name (join ", " $names)) }}
  {{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nats-balance.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nats-balance.labels" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec: {{- toYaml $document | nindent 2 }}
{{- end }}
