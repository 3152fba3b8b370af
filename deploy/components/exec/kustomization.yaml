# Lets roles, gates and hooks run commands in their pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --allow-exec
