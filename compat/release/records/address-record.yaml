# What the release recorded while node a was healthy and had its address in an annotation.
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdkeeper-node-ca978112ca1bbdcafac2
  namespace: holdkeeper-system
  labels:
    holdkeeper.dev/attachment-gate: open
    holdkeeper.dev/record: storage-addresses
    velero.io/exclude-from-backup: 'true'
data:
  format: '1'
  gated: ''
  knowledge: '{"addresses":{"Annotation":["10.0.0.11"]},"nodeUID":"${uid node/a}","sightings":{},"storage":[{"clusterID":"rook-ceph","driver":"rook-ceph.rbd.csi.ceph.com","secret":{"name":"rook-csi-rbd-provisioner","namespace":"rook-ceph"}}]}'
  node: a
