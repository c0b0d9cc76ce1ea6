{{- $guard := include "nats-balance.guardValues" . | fromJson }}
{{- if $guard.enabled }}
{{- $name := include "nats-balance.guardName" . }}
{{- $besideNats := include "nats-balance.guardMetadata" (dict "root" . "namespace" (include "nats-balance.natsNamespace" .)) }}
{{- $pods := list }}
{{- range until (int $guard.maxPods) }}{{ $pods = append $pods (printf "%s-%d" $guard.statefulSet .) }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nats-balance.guardMetadata" (dict "root" .) | nindent 2 }}
automountServiceAccountToken: false
---
{{- /* Made here, because the right to create cannot be limited to one name. An upgrade keeps the turn in it. */}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{- $besideNats | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $besideNats | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    resourceNames: {{ toJson $pods }}
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/status]
    resourceNames: {{ toJson $pods }}
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $besideNats | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
