# The BMC of the Node worker-3. It needs the flag fencing.power, and the Secret in Holdkeeper's namespace.
apiVersion: holdkeeper.dev/v1alpha1
kind: NodePower
metadata:
  name: worker-3
spec:
  url: https://192.0.2.3/redfish/v1/Systems/1
  secretName: bmc-rack-a
  # From `holdkeeper fence fingerprint URL`. Leave it out if the Secret has a ca.crt.
  certificateSHA256: ["9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"]
