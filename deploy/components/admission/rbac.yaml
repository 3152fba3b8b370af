# The configuration has no namespace, so this is a ClusterRole in any installation.
# Without `create`, the operator can't bring the configuration back while it is being uninstalled.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-admission
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [ondelete]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ondelete-admission
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ondelete-admission
subjects:
  - kind: ServiceAccount
    name: ondelete
    namespace: ondelete-system
