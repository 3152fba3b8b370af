apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ondelete
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: ondelete
  endpoints:
    - port: metrics
      path: /metrics
      # Or `namespace` would be the operator's, not the StatefulSet's.
      honorLabels: true
