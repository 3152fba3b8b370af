# Lets HTTP steps take headers, bodies, passwords and certificates from Secrets.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [secrets], verbs: [get]}
