{{- define "ondelete.name" -}}
{{ contains "ondelete" .Release.Name | ternary .Release.Name (printf "%s-ondelete" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "ondelete.selector" -}}
app.kubernetes.io/name: ondelete
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ondelete.labels" -}}
{{ include "ondelete.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "ondelete.metadata" -}}
name: {{ include "ondelete.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "ondelete.labels" . | nindent 2 }}
{{- end }}

{{/* The webhook's Service, whose name may have 63 characters. */}}
{{- define "ondelete.admissionName" -}}
{{ include "ondelete.name" . | trunc 53 | trimSuffix "-" }}-admission
{{- end }}

{{/* Takes the root, and what to add to that name. */}}
{{- define "ondelete.admissionMetadata" -}}
{{- $root := first . }}
{{- $name := print (include "ondelete.admissionName" $root) (last .) }}
{{- set (include "ondelete.metadata" $root | fromYaml) "name" $name | toYaml }}
{{- end }}
