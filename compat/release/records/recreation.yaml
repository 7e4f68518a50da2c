# A re-creation. The release was killed once its deletion of the StatefulSet had succeeded.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-db-0
  namespace: ${namespace}
  labels:
    tier: gold
  annotations:
    volumes.holdkeeper.dev/anchored: '{"format":1,"statefulSet":"db","permanently":false}'
    volumes.holdkeeper.dev/request: '{"format":1,"size":"15Gi","at":"${now as %FT%T%.9fZ}"}'
    volumes.holdkeeper.dev/synced: '{"format":1,"policy":"db","labels":["tier"]}'
  ownerReferences:
  - apiVersion: v1
    kind: Namespace
    name: ${namespace}
    uid: ${uid namespace/${namespace}}
spec:
  resources:
    requests:
      storage: 15Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-db-1
  namespace: ${namespace}
  labels:
    tier: gold
  annotations:
    volumes.holdkeeper.dev/anchored: '{"format":1,"statefulSet":"db","permanently":false}'
    volumes.holdkeeper.dev/request: '{"format":1,"size":"15Gi","at":"${now as %FT%T%.9fZ}"}'
    volumes.holdkeeper.dev/synced: '{"format":1,"policy":"db","labels":["tier"]}'
  ownerReferences:
  - apiVersion: v1
    kind: Namespace
    name: ${namespace}
    uid: ${uid namespace/${namespace}}
spec:
  resources:
    requests:
      storage: 15Gi
---
apiVersion: holdkeeper.dev/v1alpha1
kind: VolumePolicy
metadata:
  name: db
  namespace: ${namespace}
spec:
  claimDeletionPolicy: Retain
  claims:
  - labels:
      tier: gold
    size: 15Gi
    templateName: data
  restartPods: Never
  statefulSetName: db
  suspend: false
  templateUpdate: Recreate
status:
  claimCount: 2
  claims:
  - capacity: 15Gi
    desired: 15Gi
    name: data-db-0
    state: InSync
  - capacity: 15Gi
    desired: 15Gi
    name: data-db-1
    state: InSync
  conditions:
  - lastTransitionTime: ${now}
    message: 'StatefulSet ${namespace}/db: its claim templates have yet to follow'
    observedGeneration: 1
    reason: Recreating
    status: 'False'
    type: Ready
  - lastTransitionTime: ${now}
    message: 'StatefulSet ${namespace}/db: its claim templates have yet to follow'
    observedGeneration: 1
    reason: Recreating
    status: 'True'
    type: Reconciling
  doneCount: 2
  observedGeneration: 1
  states:
    InSync: 2
  waits:
  - message: its claim templates have yet to follow
    reason: Recreating
    remedy: Ends when the new StatefulSet has adopted its pods. See `holdkeeper journal list`.
    severity: Progress
    since: ${now}
    subject:
      kind: StatefulSet
      name: db
      namespace: ${namespace}
---
apiVersion: v1
kind: Secret
metadata:
  name: holdkeeper-journal-${sha256 24 ${namespace}/db}
  namespace: holdkeeper-system
  labels:
    volumes.holdkeeper.dev/record: journal
  annotations:
    volumes.holdkeeper.dev/namespace: ${namespace}
    volumes.holdkeeper.dev/policy: db
    volumes.holdkeeper.dev/recreation: '{"format":1,"phase":{"name":"Deleting","version":"${deleted-version}"},"oldUid":"${deleted-uid}","namespaceUid":"${uid namespace/${namespace}}","revision":"${deleted-revision}","templates":[{"name":"data","size":"15Gi","attributesClass":null}]}'
    volumes.holdkeeper.dev/stateful-set: db
type: Opaque
stringData:
  statefulset.json: '{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"labels":{"app":"db"},"managedFields":[{"apiVersion":"apps/v1","fieldsType":"FieldsV1","fieldsV1":{"f:metadata":{"f:labels":{"f:app":{}}},"f:spec":{"f:persistentVolumeClaimRetentionPolicy":{"f:whenDeleted":{}},"f:podManagementPolicy":{},"f:replicas":{},"f:selector":{},"f:serviceName":{},"f:template":{"f:metadata":{"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{".":{},"f:image":{},"f:name":{}}}}},"f:volumeClaimTemplates":{}}},"manager":"e2e","operation":"Apply","time":"${now}"},{"apiVersion":"apps/v1","fieldsType":"FieldsV1","fieldsV1":{"f:status":{"f:availableReplicas":{},"f:collisionCount":{},"f:currentReplicas":{},"f:currentRevision":{},"f:observedGeneration":{},"f:readyReplicas":{},"f:replicas":{},"f:updateRevision":{},"f:updatedReplicas":{}}},"manager":"kube-controller-manager","operation":"Update","subresource":"status","time":"${now}"}],"name":"db","namespace":"${namespace}"},"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Delete","whenScaled":"Retain"},"podManagementPolicy":"Parallel","replicas":2,"revisionHistoryLimit":10,"selector":{"matchLabels":{"app":"db"}},"serviceName":"db","template":{"metadata":{"labels":{"app":"db"}},"spec":{"containers":[{"image":"example.invalid/app:1","imagePullPolicy":"IfNotPresent","name":"main","resources":{},"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}],"dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler","securityContext":{},"terminationGracePeriodSeconds":30}},"updateStrategy":{"rollingUpdate":{"partition":0},"type":"RollingUpdate"},"volumeClaimTemplates":[{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"data"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"15Gi"}},"storageClassName":"standard","volumeMode":"Filesystem"},"status":{"phase":"Pending"}}]}}'
