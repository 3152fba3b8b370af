apiVersion: v1
kind: Service
metadata:
  {{- include "ondelete.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "ondelete.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
