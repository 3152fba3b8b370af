# Restarts workloads when their ConfigMaps or Secrets change.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: ondelete}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  # The key of the digests, in the operator's own namespace.
  - target: {kind: Role, name: ondelete-leader-election}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [secrets], verbs: [create]}
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [secrets], resourceNames: [ondelete-reload-key], verbs: [get]}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --reload
