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
