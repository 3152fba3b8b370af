# The right that --namespace-selector needs; add that flag in your overlay. This is a ClusterRole in any installation.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
