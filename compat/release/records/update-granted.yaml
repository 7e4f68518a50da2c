# The release was killed after it had granted node a.
apiVersion: v1
kind: Node
metadata:
  name: a
  annotations:
    update.holdkeeper.dev/granted: t
    update.holdkeeper.dev/progress: '{"format":1,"node":"${uid node/a}","ticket":"548","protocol":"Holdkeeper","token":"t","phase":"Granted","since":"${now as %FT%T%.3fZ}","cordoned":true,"settle":"1s"}'
    update.holdkeeper.dev/requested: t
spec:
  unschedulable: true
---
apiVersion: v1
kind: Node
metadata:
  name: b
  annotations:
    update.holdkeeper.dev/progress: '{"format":1,"node":"${uid node/b}","ticket":"565","protocol":"Holdkeeper","token":"t","phase":"Waiting","since":"${now as %FT%T%.3fZ}","cordoned":false,"settle":"0s"}'
    update.holdkeeper.dev/requested: t
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdkeeper-updates
  namespace: holdkeeper-system
  labels:
    app.kubernetes.io/managed-by: holdkeeper
data:
  ledger: '{"format":1,"slots":{"a":{"groups":[{"kind":"NodeUpdateGroup","name":"db"}],"since":"${now as %FT%T%.3fZ}","ticket":"548","uid":"${uid node/a}"}}}'
---
apiVersion: holdkeeper.dev/v1alpha1
kind: NodeUpdateGroup
metadata:
  name: db
spec:
  allNodes: true
  approval: Automatic
  drain:
    enabled: true
    preflight: false
    timeout: 10m
    unmanagedPods: Block
  maxUnavailable: 1
  settle: 1s
  stallAfter: 30m
  suspend: false
  windows: []
status:
  conditions:
  - lastTransitionTime: ${now}
    message: 'Node a: has not reported that it is done'
    observedGeneration: 1
    reason: Updating
    status: 'False'
    type: Ready
  - lastTransitionTime: ${now}
    message: 'Node a: has not reported that it is done'
    observedGeneration: 1
    reason: Updating
    status: 'True'
    type: Reconciling
  maxUnavailable: 1
  nodes: 2
  observedGeneration: 1
  unavailable: 1
  updating:
  - node: a
    phase: Granted
    since: ${now as %FT%T%.3fZ}
  waiting: 1
  waits:
  - message: has not reported that it is done
    reason: Updating
    remedy: Ends when the requester has finished and the node is Ready.
    severity: Progress
    since: ${now}
    subject:
      kind: Node
      name: a
  - blocker:
      kind: Node
      name: a
    message: NodeUpdateGroup db allows 1 at a time, and a is being updated
    reason: BudgetFull
    remedy: Ends when the node in the way is available again.
    severity: Progress
    since: ${now}
    subject:
      kind: Node
      name: b
