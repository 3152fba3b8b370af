# Lets an installation that has only Roles heed limits and freezes. They have no namespace, so this is a ClusterRole.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
