# docs/permissions.md says why each rule is needed. A feature's component appends its rules to the role `ondelete`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ondelete
  namespace: ondelete-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete
rules:
  - apiGroups: [ondelete.dev]
    resources: [rolloutpolicies]
    verbs: [list, watch, patch]
  - apiGroups: [ondelete.dev]
    resources: [rolloutpolicies/status]
    verbs: [update]
  - apiGroups: [ondelete.dev]
    resources: [rolloutprocedures]
    verbs: [list, watch]
  - apiGroups: [ondelete.dev]
    resources: [rolloutlimits]
    verbs: [list, watch]
  - apiGroups: [ondelete.dev]
    resources: [rolloutlimits/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ondelete
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ondelete
subjects:
  - kind: ServiceAccount
    name: ondelete
    namespace: ondelete-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ondelete-leader-election
  namespace: ondelete-system
rules:
  # RBAC can't limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ondelete]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ondelete-leader-election
  namespace: ondelete-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ondelete-leader-election
subjects:
  - kind: ServiceAccount
    name: ondelete
    namespace: ondelete-system
