# Snapshots every claim of the class standard, in each namespace labelled tier=prod, each night.
# Needs the flag backups.policies.
apiVersion: holdkeeper.dev/v1alpha1
kind: BackupPolicy
metadata:
  name: nightly
spec:
  namespaceSelector:
    matchLabels: {tier: prod}
  template:
    schedule: "0 2 * * *"
    snapshots:
      allClaims: true
      storageClassNames: [standard]
    retention: {daily: 7, weekly: 4, deletedClaims: 30d}
