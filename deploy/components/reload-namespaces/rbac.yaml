apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-namespaces
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ondelete-namespaces
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ondelete-namespaces
subjects:
  - kind: ServiceAccount
    name: ondelete
    namespace: ondelete-system
