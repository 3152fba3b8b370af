apiVersion: v1
kind: Service
metadata:
  name: ondelete-admission
  namespace: ondelete-system
  labels:
    # Not `ondelete`, which the ServiceMonitor selects.
    app.kubernetes.io/name: ondelete-admission
spec:
  selector:
    app.kubernetes.io/name: ondelete
  ports:
    - {name: https, port: 443, targetPort: admission}
---
# The operator fills it. With no `data` here, an upgrade keeps the certificate.
apiVersion: v1
kind: Secret
metadata:
  name: ondelete-admission-tls
  namespace: ondelete-system
type: Opaque
---
# The operator adds the caBundle, any matchConditions, and the entry for deletes. An upgrade would fight it for them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: ondelete
webhooks:
  - name: evictions.ondelete.dev
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
    clientConfig:
      service:
        name: ondelete-admission
        namespace: ondelete-system
        port: 443
        path: /evictions
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    failurePolicy: Ignore
