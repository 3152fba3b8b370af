apiVersion: ondelete.dev/v1
kind: RolloutPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  targetRef:
    name: {{ .Release.Name }}
  release: {{ include "example.release" . }}
  {{- with .Values.policy }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
