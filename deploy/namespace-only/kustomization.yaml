# The operator for the one namespace that it runs in, with Roles only. Set that namespace here, or in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: default
resources:
  - ../base
patches:
  # The namespace holds your workloads, so deleting the operator must leave it.
  - target: {kind: Namespace}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Namespace, metadata: {name: any}}
  - target: {kind: ClusterRole, name: ondelete-(view|edit|limits)}
    patch: |
      {$patch: delete, apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: any}}
  - target: {kind: ClusterRole, name: ondelete}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Role}
  - target: {kind: ClusterRoleBinding, name: ondelete}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: ONDELETE_WATCH_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
