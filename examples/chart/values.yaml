replicas: 3
image: nginx:1.28

# Environment variables. A change rolls the pods, through the checksum annotation.
config:
  LOG_LEVEL: info

# Fields of the RolloutPolicy's spec.
policy:
  maxUnavailable: 1

# Must change with each deploy. Empty means Helm's revision, which is always 1 under `helm template` and Argo CD.
release: ""
