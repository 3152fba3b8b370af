apiVersion: v2
name: ondelete
description: Safe rollouts and a true status for OnDelete StatefulSets
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
