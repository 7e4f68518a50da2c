# Grows the claims of the StatefulSet "db" before they fill, up to 500Gi. It needs the flag
# volumes.usage-source.
apiVersion: holdkeeper.dev/v1alpha1
kind: VolumePolicy
metadata:
  name: db
spec:
  statefulSetName: db
  claims:
  - templateName: data
    autoGrow: {maxSize: 500Gi}
