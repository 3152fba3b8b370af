{{/* The policy is Ready only once it and the set carry the same value. */}}
{{- define "example.release" -}}
{{ .Values.release | default .Release.Revision | quote }}
{{- end }}
