apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-heeds-limits
rules:
  - apiGroups: [ondelete.dev]
    resources: [rolloutlimits]
    verbs: [list, watch]
  - apiGroups: [ondelete.dev]
    resources: [rolloutlimits/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ondelete-heeds-limits
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ondelete-heeds-limits
subjects:
  - kind: ServiceAccount
    name: ondelete
    namespace: ondelete-system
