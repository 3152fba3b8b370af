# A store with one StatefulSet in each zone, which may lose a whole zone but never two: one set at a time, all of its
# pods together, and only while every pod of the other sets is available.
#
# Assumes that each set has the label below and `podManagementPolicy: Parallel`, and that its data has a copy in
# every zone. Evictions still follow any disruption budget; `removal: Delete` does not.
apiVersion: ondelete.dev/v1
kind: RolloutPolicy
metadata:
  name: ingester
spec:
  selector:
    matchLabels: {rollout-group: ingester}
  maxUnavailable: 100% # of each set
  checkpoints:
    - {name: canary, after: 1, wait: 10s} # a bad revision costs one pod, not a zone
    - {name: settle, after: EachSet, wait: 10s} # raise both to what your alerts need to fire
