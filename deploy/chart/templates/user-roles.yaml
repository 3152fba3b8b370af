{{- if not .Values.watchNamespaces }}
{{- range .Files.Get "files/user-roles.yaml" | splitList "\n---\n" }}
{{- $role := fromYaml . }}
{{- $name := print (include "ondelete.name" $) (trimPrefix "ondelete" $role.metadata.name) }}
---
{{ dict "metadata" (dict "name" $name "labels" (include "ondelete.labels" $ | fromYaml)) | mergeOverwrite $role | toYaml }}
{{- end }}
{{- end }}
