apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ondelete.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ondelete.selector" . | nindent 6 }}
