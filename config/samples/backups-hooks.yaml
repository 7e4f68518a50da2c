# Runs the hooks in the annotations of the pods that use the claims labelled app: db.
# The namespace must bind the ClusterRole holdkeeper-hooks: see docs/hooks.md.
apiVersion: holdkeeper.dev/v1alpha1
kind: BackupSchedule
metadata:
  name: db-consistent
spec:
  schedule: "0 2 * * *"
  snapshots:
    claimSelector:
      matchLabels: {app: db}
  hooks:
    run: Required
    maxHold: 20s
  retention: {daily: 7}
