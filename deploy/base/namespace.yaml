apiVersion: v1
kind: Namespace
metadata:
  name: ondelete-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
