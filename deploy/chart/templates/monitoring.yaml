{{- $monitor := .Files.Get "files/service-monitor.yaml" | fromYaml }}
{{- $_ := set $monitor.spec.selector "matchLabels" (include "ondelete.selector" . | fromYaml) }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- $dashboard := dict "apiVersion" "v1" "kind" "ConfigMap" "data" (dict "ondelete.json" (.Files.Get "files/dashboard.json")) }}

{{- range $value, $object := dict "serviceMonitor" $monitor "alerts" $alerts "dashboard" $dashboard }}
{{- $settings := get $.Values.monitoring $value }}
{{- if $settings.enabled }}
{{- $metadata := merge (include "ondelete.metadata" $ | fromYaml) (dict "labels" $settings.labels) }}
{{- if eq $value "dashboard" }}
{{- $_ := set $metadata "name" (print $metadata.name "-dashboard") }}
{{- end }}
---
{{ set $object "metadata" $metadata | toYaml }}
{{- end }}
{{- end }}
