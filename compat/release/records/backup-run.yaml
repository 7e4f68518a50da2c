# A requested run. The release was killed while two unready snapshots used up maxConcurrent.
apiVersion: holdkeeper.dev/v1alpha1
kind: BackupSchedule
metadata:
  name: db
  namespace: ${namespace}
  annotations:
    holdkeeper.dev/run-requested: before-upgrade
spec:
  concurrencyPolicy: Forbid
  runOnCreate: false
  runTimeout: 4h
  schedule: '@every 24h'
  snapshots:
    allClaims: false
    claimSelector:
      matchLabels:
        app: db
    maxConcurrent: 2
  suspend: false
  timeZone: UTC
---
apiVersion: holdkeeper.dev/v1alpha1
kind: BackupSchedule
metadata:
  name: db
  namespace: ${namespace}
status:
  conditions:
  - lastTransitionTime: ${now}
    message: runs start on time
    observedGeneration: 1
    reason: Scheduled
    status: 'True'
    type: Ready
  mark: ${now}
  markedUnder: '@every 24h utc'
  missedSlots: 0
  nextRun: ${now + 24h}
  observedGeneration: 1
  runs:
  - failed: 0
    kind: VolumeSnapshot
    parts:
    - claims:
      - name: data-0
        uid: ${uid pvc/data-0}
      name: db-data-0-${now as %Y%m%d%H%M%S}-${sha256 10 ${uid backupschedule/db}/${uid pvc/data-0}/before-upgrade}
      state: Created
    - claims:
      - name: data-1
        uid: ${uid pvc/data-1}
      name: db-data-1-${now as %Y%m%d%H%M%S}-${sha256 10 ${uid backupschedule/db}/${uid pvc/data-1}/before-upgrade}
      state: Created
    - claims:
      - name: data-2
        uid: ${uid pvc/data-2}
      name: db-data-2-${now as %Y%m%d%H%M%S}-${sha256 10 ${uid backupschedule/db}/${uid pvc/data-2}/before-upgrade}
      state: Planned
    request: before-upgrade
    slot: ${now}
    started: ${now}
    succeeded: 0
  waits:
  - deadline: ${now + 4h}
    message: the run of ${now} is under way
    reason: Running
    remedy: Ends when every backup of the run has succeeded or failed.
    severity: Note
    since: ${now}
    subject:
      kind: BackupSchedule
      name: db
      namespace: ${namespace}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: db-data-0-${now as %Y%m%d%H%M%S}-${sha256 10 ${uid backupschedule/db}/${uid pvc/data-0}/before-upgrade}
  namespace: ${namespace}
  labels:
    holdkeeper.dev/claim: data-0
    holdkeeper.dev/schedule: db
    holdkeeper.dev/schedule-uid: ${uid backupschedule/db}
  annotations:
    holdkeeper.dev/claim-uid: ${uid pvc/data-0}
    holdkeeper.dev/request: before-upgrade
    holdkeeper.dev/slot: ${now}
spec:
  source:
    persistentVolumeClaimName: data-0
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: db-data-1-${now as %Y%m%d%H%M%S}-${sha256 10 ${uid backupschedule/db}/${uid pvc/data-1}/before-upgrade}
  namespace: ${namespace}
  labels:
    holdkeeper.dev/claim: data-1
    holdkeeper.dev/schedule: db
    holdkeeper.dev/schedule-uid: ${uid backupschedule/db}
  annotations:
    holdkeeper.dev/claim-uid: ${uid pvc/data-1}
    holdkeeper.dev/request: before-upgrade
    holdkeeper.dev/slot: ${now}
spec:
  source:
    persistentVolumeClaimName: data-1
