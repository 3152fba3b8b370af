# With the component reload: restarts Argo Rollouts too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch, patch]}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --reload-workloads=deployments,statefulsets,daemonsets,argorollouts
