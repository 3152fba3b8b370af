{{- if .Values.admission.enabled }}
{{- $service := include "ondelete.admissionName" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Not `ondelete`, which the ServiceMonitor selects. */}}
    {{- $labels := include "ondelete.labels" . | fromYaml }}
    {{- set $labels "app.kubernetes.io/name" "ondelete-admission" | toYaml | nindent 4 }}
spec:
  selector:
    {{- include "ondelete.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: admission}
{{- if not .Values.admission.certManager.enabled }}
---
# The operator fills it. With no `data` here, an upgrade keeps the certificate.
apiVersion: v1
kind: Secret
metadata:
  {{- include "ondelete.admissionMetadata" (list . "-tls") | nindent 2 }}
type: Opaque
{{- end }}
---
# The operator adds the caBundle, any matchConditions, and the entry for deletes. An upgrade would fight it for them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Values.admission.configurationName | quote }}
  labels:
    {{- include "ondelete.labels" . | nindent 4 }}
  {{- if .Values.admission.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $service }}-serving
  {{- end }}
webhooks:
  - name: evictions.ondelete.dev
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    clientConfig:
      service:
        name: {{ $service }}
        namespace: {{ .Release.Namespace | quote }}
        port: 443
        path: /evictions
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    failurePolicy: {{ .Values.admission.evictionFailurePolicy }}
{{- end }}
