# No image is published: build one with `make image`, push it, and name it here.
image:
  repository: holdkeeper
  # Empty: the chart's appVersion.
  tag: ""
  # Such as sha256:0123...
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The ConfigMap `holdkeeper`; docs/reference/flags.md lists the keys. They also decide which rights
# the chart grants. Write them nested or dotted:
#   flags:
#     backups: {enabled: false}
#     fencing.auto-after: 5m
# `fencing.attachment-gate` also installs the gate's admission policy.
flags: {}

crds:
  # The CRDs are upgraded with the chart, and stay when it is uninstalled.
  enabled: true

serviceAccount:
  annotations: {}

rbac:
  create: true
  # Features whose rights are granted although they are off; docs/permissions.md has their names.
  alsoFor: []
  # Lets `templateUpdate: Recreate` work. Whoever may create StatefulSets may run any pod.
  statefulSetRecreation: true
  # For `fencing.backend: ceph`: a Ceph driver's own Secrets that Holdkeeper may read, such as
  #   - {namespace: rook-ceph, name: rook-csi-rbd-provisioner}
  cephSecrets: []
  # The namespaces in whose pods Holdkeeper may run hooks. Each must exist.
  hookNamespaces: []
  # Adds VolumePolicies and BackupSchedules to the built-in roles view, edit and admin.
  aggregate: true
  # Lets edit and admin hold snapshots. It comes with an admission policy that allows no other change.
  tenantHolds: false

# One replica leads. The others keep a warm cache, ready to take over.
replicas: 2
# docs/performance.md has the figures behind these.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi
# Fencing is needed most when a cluster is short of nodes: system-cluster-critical suits it.
priorityClassName: ""
# How long a replica stays bound to a node that has failed. Kubernetes' default is 300.
failedNodeTolerationSeconds: 30
podDisruptionBudget:
  enabled: true
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    # A dead or cordoned node does not count as room.
    nodeTaintsPolicy: Honor
    # Nor do the pods that a rollout is replacing count as company.
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: holdkeeper
        app.kubernetes.io/component: controller
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
commonLabels: {}
podLabels: {}
podAnnotations: {}
# json or text.
logFormat: json
# More options for `holdkeeper run`; see docs/reference/commands.md.
extraArgs: []
extraEnv: []

metrics:
  # Also serves the probes.
  port: 8080
  # For the Prometheus Operator, whose CRDs must be installed.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Added to every alert.
    alertLabels: {}
    # Where the folder docs is published. Each alert's runbook_url starts with it.
    runbookBase: docs
    # The names of alerts to leave out.
    without: []
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    # Empty: the release's namespace.
    namespace: ""
    labels:
      grafana_dashboard: "1"

# Admits traffic only to the ports that are in use. Each list holds NetworkPolicy peers; an empty one
# admits any peer.
networkPolicy:
  enabled: false
  metricsFrom: []
  webhookFrom: []
  fleetLockFrom: []
  # Egress rules. Empty leaves egress open, since the addresses of the API server and Ceph vary.
  egress: []

# Lets a StatefulSet's own manifest raise the size of its claims; see docs/volumes.md.
webhook:
  enabled: false
  port: 9443
  # Narrows it to some namespaces.
  namespaceSelector: {}

# Serves Zincati on Fedora CoreOS; see docs/update-requests.md. The protocol has no authentication.
fleetLock:
  enabled: false
  port: 8081
  # Accepts a node's calls from any address, as is needed where the network rewrites their source.
  anySource: false
  service:
    type: ClusterIP
    # Zincati runs outside the cluster's DNS, so it needs a fixed address.
    clusterIP: ""

# Runs `holdkeeper agent` on each node; see docs/update-requests.md. Its pods are privileged.
agent:
  enabled: false
  # A namespace that admits privileged pods.
  namespace: kube-system
  # A reboot is needed while this file exists on the node.
  sentinel: /var/run/reboot-required
  # A command on the node to ask in place of the file, such as [needs-restarting, -r],
  sentinelCommand: []
  # and the exit code by which it says that a reboot is needed.
  sentinelExitCode: 0
  rebootCommand: [systemctl, reboot]
  extraArgs: []
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  # It must run on a cordoned or tainted node to report the end of an update.
  tolerations:
    - operator: Exists
  resources:
    requests:
      cpu: 1m
      memory: 16Mi
