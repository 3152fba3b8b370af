# The webhook for policies that cover Drains or ScaleDowns.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhook.yaml
patches:
  # The certificate, in the operator's own namespace.
  - target: {kind: Role, name: ondelete-leader-election}
    patch: |
      - op: add
        path: /rules/-
        value:
          apiGroups: [""]
          resources: [secrets]
          resourceNames: [ondelete-admission-tls]
          verbs: [get, list, watch, patch]
  - target: {kind: Deployment, name: ondelete}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --admission-listen=$(POD_IP):9443
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --admission-service=ondelete-admission
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: admission, containerPort: 9443}
# These objects follow the operator, also where a base has moved it and the overlay names no namespace.
# The binding's subject is left out: kustomize finds the account by its first namespace, and moves the subject itself.
replacements:
  - source: {kind: Deployment, name: ondelete, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Service, name: ondelete-admission}
        fieldPaths: [metadata.namespace]
      - select: {kind: Secret, name: ondelete-admission-tls}
        fieldPaths: [metadata.namespace]
      - select: {kind: ValidatingWebhookConfiguration, name: ondelete}
        fieldPaths: [webhooks.0.clientConfig.service.namespace]
