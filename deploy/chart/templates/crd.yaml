{{- /* A template, because Helm never upgrades what is in crds/. Kept, because deleting it deletes every policy. */}}
{{- if .Values.crd.install }}
{{- $crd := .Files.Get "files/rolloutpolicies.yaml" | fromYaml }}
{{- dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) | mergeOverwrite $crd | toYaml }}
{{- end }}
