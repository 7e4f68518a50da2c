# A fence of node a. The release was killed before csi-addons had answered.
apiVersion: v1
kind: Node
metadata:
  name: a
spec:
  taints:
  - effect: NoSchedule
    key: node.kubernetes.io/unreachable
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
  - effect: NoSchedule
    key: holdkeeper.dev/fenced
    value: holdkeeper
---
apiVersion: holdkeeper.dev/v1alpha1
kind: NodeFence
metadata:
  name: a
  labels:
    velero.io/exclude-from-backup: 'true'
  finalizers:
  - holdkeeper.dev/fence
spec:
  confirmRelease: false
  force: false
  nodeName: a
---
apiVersion: holdkeeper.dev/v1alpha1
kind: NodeFence
metadata:
  name: a
status:
  blocks:
  - entries:
    - address: 10.0.0.11
    state: Planned
    storage:
      clusterID: rook-ceph
      driver: rook-ceph.rbd.csi.ceph.com
      secret:
        name: rook-csi-rbd-provisioner
        namespace: rook-ceph
    via:
      networkFence:
        name: a-${sha256 10 ${uid nodefence/a} 0}
  bootID: ${field node/a /status/nodeInfo/bootID}
  conditions:
  - lastTransitionTime: ${now}
    message: 'Node a: NetworkFence a-${sha256 10 ${uid nodefence/a} 0} is not confirmed'
    observedGeneration: 1
    reason: AwaitingBackend
    status: 'False'
    type: Ready
  - lastTransitionTime: ${now}
    message: 'Node a: NetworkFence a-${sha256 10 ${uid nodefence/a} 0} is not confirmed'
    observedGeneration: 1
    reason: AwaitingBackend
    status: 'True'
    type: Reconciling
  - lastTransitionTime: ${now}
    message: 'the node is not fenced: NetworkFence a-${sha256 10 ${uid nodefence/a} 0} is not confirmed'
    observedGeneration: 1
    reason: AwaitingBackend
    status: 'False'
    type: Fenced
  nodeUID: ${uid node/a}
  observedGeneration: 1
  phase: Fencing
  waits:
  - blocker:
      kind: NetworkFence
      name: a-${sha256 10 ${uid nodefence/a} 0}
    message: NetworkFence a-${sha256 10 ${uid nodefence/a} 0} is not confirmed
    reason: AwaitingBackend
    remedy: Ends when the backend confirms.
    severity: Progress
    since: ${now}
    subject:
      kind: Node
      name: a
  - message: the node has not rebooted since it was fenced
    reason: AwaitingReboot
    remedy: Reboot the node, or set spec.confirmRelease if it is off or has rebooted.
    severity: Note
    since: ${now}
    subject:
      kind: Node
      name: a
---
apiVersion: csiaddons.openshift.io/v1alpha1
kind: NetworkFence
metadata:
  name: a-${sha256 10 ${uid nodefence/a} 0}
  labels:
    app.kubernetes.io/managed-by: holdkeeper
    velero.io/exclude-from-backup: 'true'
  annotations:
    holdkeeper.dev/node: a
spec:
  cidrs:
  - 10.0.0.11/32
  driver: rook-ceph.rbd.csi.ceph.com
  fenceState: Fenced
  parameters:
    clusterID: rook-ceph
  secret:
    name: rook-csi-rbd-provisioner
    namespace: rook-ceph
