{{/* What the operator may do wherever it watches. A feature adds one block, under its value. */}}
{{- define "ondelete.rules" -}}
- apiGroups: [ondelete.dev]
  resources: [rolloutpolicies]
  verbs: [list, watch, patch]
- apiGroups: [ondelete.dev]
  resources: [rolloutpolicies/status]
  verbs: [update]
- apiGroups: [ondelete.dev]
  resources: [rolloutprocedures]
  verbs: [list, watch]
{{ include "ondelete.limitRules" . }}
- apiGroups: [apps]
  resources: [statefulsets, daemonsets]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch]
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
{{- if .Values.reload.enabled }}
{{- include "ondelete.reloadRules" .Values.reload }}
{{- end }}
{{- if .Values.steps.exec }}
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
{{- end }}
{{- if eq (toString .Values.steps.podAccess) "port-forward" }}
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
{{- end }}
{{- if .Values.steps.jobs }}
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, create, delete]
{{- end }}
{{- if .Values.steps.secrets }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}
{{- end }}

{{/* Values that `helm upgrade --reuse-values` brings from an older release have no `workloads`. */}}
{{- define "ondelete.reloadRules" -}}
{{- $workloads := .workloads | default (list "deployments" "statefulsets" "daemonsets") }}
{{- with without .kinds "secretproviderclasses" }}
- apiGroups: [""]
  resources: {{ toJson . }}
  verbs: [get, list, watch]
{{- end }}
{{- if has "secretproviderclasses" .kinds }}
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasses]
  verbs: [get, list, watch]
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasspodstatuses]
  verbs: [list, watch]
{{- end }}
{{- with without $workloads "argorollouts" "cronjobs" }}
- apiGroups: [apps]
  resources: {{ toJson . }}
  verbs: [get, list, watch, patch]
{{- end }}
{{- if has "deployments" $workloads }}
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
{{- end }}
{{- if has "argorollouts" $workloads }}
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if has "cronjobs" $workloads }}
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- end }}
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
{{- if .Values.reload.enabled }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [ondelete-reload-key]
  verbs: [get]
{{- end }}
{{- if and .Values.admission.enabled (not .Values.admission.certManager.enabled) }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "ondelete.admissionName" . }}-tls]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{/* Limits have no namespace, so these count only in a ClusterRole. */}}
{{- define "ondelete.limitRules" -}}
- apiGroups: [ondelete.dev]
  resources: [rolloutlimits]
  verbs: [list, watch]
- apiGroups: [ondelete.dev]
  resources: [rolloutlimits/status]
  verbs: [patch]
{{- end }}

{{/* Nor have Nodes. */}}
{{- define "ondelete.nodeRules" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}

{{/* Nor have Namespaces. */}}
{{- define "ondelete.namespaceRules" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- end }}

{{/* Nor has the webhook's configuration. Without `create`, the operator can't bring it back during an uninstall. */}}
{{- define "ondelete.admissionRules" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ .Values.admission.configurationName | quote }}]
  verbs: [get, list, watch, patch]
{{- end }}
