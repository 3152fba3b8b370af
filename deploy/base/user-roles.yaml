# Adds policies to the built-in roles. Only the operator may write their status.
# None of these may write a procedure: that is as strong as `edit` in every namespace that uses it.
# Nor may they write a limit, which stops the rollouts of others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [ondelete.dev]
    resources: [rolloutpolicies, rolloutprocedures, rolloutlimits]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [ondelete.dev]
    resources: [rolloutpolicies]
    verbs: [create, update, patch, delete, deletecollection]
---
# For whoever may freeze and thaw. It is part of no built-in role, and needs a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ondelete-limits
rules:
  - apiGroups: [ondelete.dev]
    resources: [rolloutlimits]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [ondelete.dev]
    resources: [rolloutpolicies]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
