image:
  # Build the image with deploy/image/build, push it, and name it here.
  repository: ondelete
  # Empty means the chart's appVersion. A digest takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Empty means the whole cluster. With a list, the chart makes Roles in these namespaces in place of its ClusterRole.
watchNamespaces: []

crd:
  # Upgraded with the release, and kept at uninstall. Switch it off if something else owns the CRD.
  install: true

# Correct the status of OnDelete sets that have no policy.
repairUnmanaged: false
# What gates and hooks may do beyond plain HTTP to their own pods. Each of the first three adds to the operator's rights.
steps:
  exec: false
  jobs: false
  # Read Secrets for headers, bodies, passwords and certificates.
  secrets: false
  prometheusUrl: ""
  # port-forward reaches pods through the API server, past a strict service mesh or NetworkPolicy.
  podAccess: direct
# Let policies use topologyKey. It needs a ClusterRole to list and watch Nodes, also with watchNamespaces.
zones: false
# With watchNamespaces, heed limits and freezes all the same. That needs a ClusterRole. Without it they always count.
limits: false
# Post to the URL in this Secret of the release's namespace when a rollout starts, waits for approval, stalls or ends.
notifications:
  secretName: ""
  secretKey: url
# Restart workloads when their ConfigMaps or Secrets change. The operator may then read those, and patch workloads.
reload:
  enabled: false
  # Add secretproviderclasses for the Secrets Store CSI driver.
  kinds: [configmaps, secrets]
  # Add argorollouts or cronjobs. With cronjobs, the operator may create Jobs.
  workloads: [deployments, statefulsets, daemonsets]
  strategy: annotations
  autoAll: false
  # Restart when a listed or optional resource appears.
  onCreate: true
  # These three narrow the restarts of annotated workloads. The first needs a ClusterRole, also with watchNamespaces.
  namespaceSelector: ""
  namespacesToIgnore: []
  resourceLabelSelector: ""
# The webhook for policies that cover Drains or ScaleDowns. It needs a ClusterRole, also with watchNamespaces.
admission:
  enabled: false
  # While no replica answers, Ignore lets evictions through with no hooks. Fail refuses them, which aborts a drain.
  evictionFailurePolicy: Ignore
  # The ValidatingWebhookConfiguration. Each installation in a cluster needs its own.
  configurationName: ondelete
  # Take the certificate from cert-manager. Otherwise the operator makes and renews it.
  certManager:
    enabled: false
    # Such as {kind: ClusterIssuer, name: internal}. It must fill in ca.crt. Empty means a CA of the release's own.
    issuerRef: {}
log:
  format: text
  level: info
# More for `ondelete run`, such as --lease-duration=30s.
extraArgs: []
extraEnv: []

replicas: 2
# The request suits about 50,000 pods, and the limit leaves room at Kubernetes' own 150,000: see docs/benchmark.md.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
podLabels: {}
podAnnotations: {}
# Where the platform assigns the ids, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Node labels over which the replicas are spread, where the scheduler can.
spreadOver: [kubernetes.io/hostname]

# The first two need the Prometheus Operator. Add the labels that your Prometheus and Grafana select by.
monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
