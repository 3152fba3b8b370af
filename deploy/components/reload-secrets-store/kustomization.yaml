# With the component reload: follows the rotations of the Secrets Store CSI driver too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [secrets-store.csi.x-k8s.io], resources: [secretproviderclasses], verbs: [get, list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [secrets-store.csi.x-k8s.io], resources: [secretproviderclasspodstatuses], verbs: [list, watch]}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --reload-kinds=configmaps,secrets,secretproviderclasses
