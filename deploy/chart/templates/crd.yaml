{{- /* A template, because Helm never upgrades what is in crds/. Kept, because deleting one deletes its objects. */}}
{{- if .Values.crd.install }}
{{- range list "files/rolloutpolicies.yaml" "files/rolloutprocedures.yaml" "files/rolloutlimits.yaml" }}
{{- $crd := $.Files.Get . | fromYaml }}
---
{{ dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) | mergeOverwrite $crd | toYaml }}
{{- end }}
{{- end }}
