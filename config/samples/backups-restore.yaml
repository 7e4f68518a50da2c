# Replaces the volumes of the StatefulSet db by those of db-nightly's latest complete run.
# It needs the flags backups.restore and backups.restore-in-place.
apiVersion: holdkeeper.dev/v1alpha1
kind: VolumeRestore
metadata:
  name: db
spec:
  statefulSetName: db
  from:
    scheduleName: db-nightly
  existingClaims: Replace
  keepPrevious: 7d
  suspend: true # stages the volumes, and stops no pod until this is false
