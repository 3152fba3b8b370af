{{/* What the operator may do wherever it watches. A feature adds one block, under its value. */}}
{{- define "ondelete.rules" -}}
- apiGroups: [ondelete.dev]
  resources: [rolloutpolicies]
  verbs: [list, watch]
- apiGroups: [ondelete.dev]
  resources: [rolloutpolicies/status]
  verbs: [update]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [statefulsets/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, delete]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, list]
{{- end }}

{{/* What it may do in its own namespace. RBAC can't limit `create` to a name. */}}
{{- define "ondelete.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "ondelete.name" . }}]
  verbs: [get, update]
{{- end }}
