# Lets hooks start Jobs from suspended CronJobs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
      - op: add
        path: /rules/-
        value: {apiGroups: [batch], resources: [jobs], verbs: [get, create, delete]}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --allow-jobs
