# The release was killed while it led.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: holdkeeper
  namespace: holdkeeper-system
  labels:
    app.kubernetes.io/name: holdkeeper
    velero.io/exclude-from-backup: 'true'
  annotations:
    holdkeeper.dev/flags: '{"flags":{"backups.dry-run":"yes"},"format":1}'
spec:
  acquireTime: ${now as %FT%T%.6fZ}
  holderIdentity: vm_241dfd3ab71418d8
  leaseDurationSeconds: 15
  leaseTransitions: 0
  renewTime: ${now as %FT%T%.6fZ}
