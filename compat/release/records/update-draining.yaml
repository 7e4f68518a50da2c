# The release was killed while a PodDisruptionBudget held up the drain of node a.
apiVersion: v1
kind: Node
metadata:
  name: a
  annotations:
    update.holdkeeper.dev/progress: '{"format":1,"node":"${uid node/a}","ticket":"376","protocol":"Holdkeeper","token":"t","phase":"Draining","since":"${now as %FT%T%.3fZ}","cordoned":true,"settle":"1s","evictions":{"round":1,"pods":["${sha256 8 ${uid pod/db-0}}"]},"awaited":[["${namespace}","db-0"]]}'
    update.holdkeeper.dev/requested: t
spec:
  unschedulable: true
---
apiVersion: v1
kind: Node
metadata:
  name: b
  annotations:
    update.holdkeeper.dev/progress: '{"format":1,"node":"${uid node/b}","ticket":"388","protocol":"Holdkeeper","token":"t","phase":"Waiting","since":"${now as %FT%T%.3fZ}","cordoned":false,"settle":"0s"}'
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
  ledger: '{"format":1,"slots":{"a":{"groups":[{"kind":"NodeUpdateGroup","name":"db"}],"since":"${now as %FT%T%.3fZ}","ticket":"376","uid":"${uid node/a}"}}}'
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
    message: 'Node a: PodDisruptionBudget ${namespace}/db never lets Pod ${namespace}/db-0 go'
    observedGeneration: 1
    reason: PodCannotBeEvicted
    status: 'False'
    type: Ready
  - lastTransitionTime: ${now}
    message: 'Node a: PodDisruptionBudget ${namespace}/db never lets Pod ${namespace}/db-0 go'
    observedGeneration: 1
    reason: PodCannotBeEvicted
    status: 'True'
    type: Stalled
  maxUnavailable: 1
  nodes: 2
  observedGeneration: 1
  unavailable: 1
  updating:
  - node: a
    phase: Draining
    since: ${now as %FT%T%.3fZ}
  waiting: 1
  waits:
  - blocker:
      kind: Pod
      name: db-0
      namespace: ${namespace}
    deadline: ${now + 10m}
    message: PodDisruptionBudget ${namespace}/db never lets Pod ${namespace}/db-0 go
    reason: PodCannotBeEvicted
    remedy: Add a replica or relax the PodDisruptionBudget. If an operator moves the pod after a cordon, set drain.preflight to false.
    severity: Blocked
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
