apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-zones
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ondelete-zones
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ondelete-zones
subjects:
  - kind: ServiceAccount
    name: ondelete
    namespace: ondelete-system
