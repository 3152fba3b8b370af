{{- if and .Values.admission.enabled .Values.admission.certManager.enabled }}
{{- $service := include "ondelete.admissionName" . }}
{{- $issuer := .Values.admission.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" (print $service "-ca") }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "ondelete.admissionMetadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# A self-signed serving certificate would change the caBundle at each renewal, and fail requests until the pods have it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "ondelete.admissionMetadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: ondelete admission CA
  secretName: {{ $service }}-ca
  duration: 87600h0m0s
  # With the same key, a renewed CA still vouches for what the old one signed.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $service }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "ondelete.admissionMetadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $service }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "ondelete.admissionMetadata" (list . "-serving") | nindent 2 }}
spec:
  dnsNames: [{{ $service }}.{{ .Release.Namespace }}.svc]
  # Not the name of the chart's own Secret, so that a release can switch between the two.
  secretName: {{ $service }}-serving
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef:
    {{- toYaml $issuer | nindent 4 }}
{{- end }}
