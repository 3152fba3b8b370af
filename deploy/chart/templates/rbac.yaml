{{- /* A role with the template `rules`, and its binding. Without a namespace, both are cluster-wide. */}}
{{- define "ondelete.grant" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- range list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "ondelete.labels" $.root | nindent 4 }}
{{- if eq . $kind }}
rules:
  {{- include $.rules $.root | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $.name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ondelete.name" $.root }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- $name := include "ondelete.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ondelete.metadata" . | nindent 2 }}
{{- include "ondelete.grant" (dict "root" $ "name" (print $name "-leader-election") "namespace" .Release.Namespace "rules" "ondelete.leaseRules") }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "ondelete.grant" (dict "root" $ "name" $name "namespace" . "rules" "ondelete.rules") }}
{{- end }}
{{- if and .Values.limits .Values.watchNamespaces }}
{{- include "ondelete.grant" (dict "root" $ "name" (print $name "-heeds-limits") "namespace" "" "rules" "ondelete.limitRules") }}
{{- end }}
{{- if .Values.zones }}
{{- include "ondelete.grant" (dict "root" $ "name" (print $name "-zones") "namespace" "" "rules" "ondelete.nodeRules") }}
{{- end }}
{{- if and .Values.reload.enabled .Values.reload.namespaceSelector }}
{{- include "ondelete.grant" (dict "root" $ "name" (print $name "-namespaces") "namespace" "" "rules" "ondelete.namespaceRules") }}
{{- end }}
{{- if .Values.admission.enabled }}
{{- include "ondelete.grant" (dict "root" $ "name" (print $name "-admission") "namespace" "" "rules" "ondelete.admissionRules") }}
{{- end }}
