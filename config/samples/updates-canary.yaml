# Updates one of the nodes labelled `pool: db` first, and watches it for ten minutes. If it fails, no
# other goes until `holdkeeper update resume db`.
apiVersion: holdkeeper.dev/v1alpha1
kind: NodeUpdateGroup
metadata:
  name: db
spec:
  nodeSelector:
    matchLabels: {pool: db}
  canary:
    nodes: 1
    soak: 10m
  haltAfter: 1
  oneReplicaAtATime: true
  # Short, so that the sample is quick to try. The default is 30s.
  settle: 5s
