apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  annotations:
    # On the set, not on its template: there it would restart the pods with every release.
    ondelete.dev/release: {{ include "example.release" . }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
    spec:
      containers:
        - name: main
          image: {{ .Values.image | quote }}
          envFrom:
            - configMapRef:
                name: {{ .Release.Name }}
