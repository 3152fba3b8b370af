# The operator for a whole cluster. Set your image here, or in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
images:
  - name: ondelete
    newTag: 0.1.0
