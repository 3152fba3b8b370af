# With the component reload: starts a Job from an annotated CronJob. The operator may then create any Job.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [batch], resources: [jobs], verbs: [create]}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --reload-workloads=deployments,statefulsets,daemonsets,cronjobs
