apiVersion: v1
kind: Service
metadata:
  name: ondelete
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: ondelete
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
