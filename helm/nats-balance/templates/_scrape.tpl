{{/* What the endpoints of the exporter and of the guard share in a ServiceMonitor. */}}
{{- define "nats-balance.scrape" -}}
{{- $monitor := .Values.serviceMonitor -}}
{{- $relabelings := $monitor.relabelings | default list -}}
{{- with $monitor.system -}}
{{- $relabelings = prepend $relabelings (dict "action" "replace" "targetLabel" "nats_system" "replacement" (replace "$" "$$" .)) -}}
{{- end -}}
{{- range $key, $value := set (pick $monitor "interval" "scrapeTimeout" "metricRelabelings") "relabelings" $relabelings }}
{{- with $value }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}
