# Needs the Prometheus Operator's CRDs. The chart links to these same files.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: ondelete-dashboard
    files: [ondelete.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
