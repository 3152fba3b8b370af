# Lets policies use topologyKey. Nodes have no namespace, so this is a ClusterRole in any installation.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
