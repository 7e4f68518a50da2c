# Every right that the chart grants. The roles and docs/permissions.md both follow from this file:
# after a change, run `make generate`.
#
# A feature is on when all of its `flags` and chart `values` are. Its rules go to the controller,
# unless it names another `role`. Each lists all that it needs beyond the features that it implies.
# A flag that is no switch is on when it is set, and `key=value` when it has that value.
#
# A rule is for the core `group` and the whole cluster unless it says otherwise. `namespace: own` is
# Holdkeeper's namespace, and `names` narrows a rule to those objects.
features:
  - name: core
    title: Every installation
    rules:
      - resources: [configmaps]
        namespace: own
        names: [holdkeeper]
        verbs: [get, list, watch]
        why: Follows the flags.
      - group: coordination.k8s.io
        resources: [leases]
        namespace: own
        names: [holdkeeper]
        verbs: [get, list, watch, patch]
        why: Elects the leader.
      - group: coordination.k8s.io
        resources: [leases]
        namespace: own
        verbs: [create]
        why: Creates that Lease. RBAC cannot narrow `create` to a name.
      - group: events.k8s.io
        resources: [events]
        verbs: [create]
        why: Reports each step and wait on the object that it concerns.

  - name: prometheus
    title: Querying Prometheus
    flags: [prometheus.url]
    rules:
      - resources: [secrets]
        namespace: own
        names: [holdkeeper-prometheus]
        verbs: [get]
        why: Reads Prometheus' credentials and certificate authority, if it needs any.

  - name: volumes
    title: Volumes
    flags: [volumes.enabled]
    rules:
      - group: holdkeeper.dev
        resources: [volumepolicies]
        verbs: [get, list, watch, patch]
        why: Reads the policies, and sets and removes their finalizer.
      - group: holdkeeper.dev
        resources: [volumepolicies/status]
        verbs: [update]
        why: Reports on them.
      - resources: [persistentvolumeclaims]
        verbs: [get, list, watch, patch]
        why: Grows claims, and syncs their attributes class, labels and annotations.
      - group: apps
        resources: [statefulsets]
        verbs: [get, list, watch]
        why: Finds a policy's claims.
      - resources: [pods]
        verbs: [get, list, watch]
        why: Tells whether a claim is mounted.
      - resources: [pods/eviction]
        verbs: [create]
        why: "Restarts a pod under `restartPods: IfNeeded`, within its disruption budget."
      - resources: [resourcequotas]
        verbs: [list, watch]
        why: Checks that the quota covers all of a policy's growth before any claim grows.
      - group: storage.k8s.io
        resources: [storageclasses]
        verbs: [list, watch]
        why: Checks that a class can expand.
      - resources: [secrets]
        namespace: own
        verbs: [get, list, watch]
        why: Finds the journals of unfinished re-creations.
      - group: holdkeeper.dev
        resources: [backupschedules]
        verbs: [list, watch, patch]
        why: Waits for a snapshot before growth, and asks for a run under `backupBeforeResize`.

  - name: recreation
    title: Re-creating StatefulSets
    flags: [volumes.enabled]
    values: [rbac.statefulSetRecreation]
    rules:
      - group: apps
        resources: [statefulsets]
        verbs: [create, patch, delete]
        why: "Replaces a StatefulSet under `templateUpdate: Recreate`, keeping its pods, and restores its field managers."
      - resources: [secrets]
        namespace: own
        verbs: [create, patch, delete]
        why: Keeps the StatefulSet's manifest in a journal meanwhile. It may hold passwords, hence a Secret.
      - resources: [pods]
        verbs: [patch]
        why: Gives its pods an owner meanwhile, so that Argo CD does not prune them.
      - resources: [namespaces]
        verbs: [get]
        why: Never creates a StatefulSet in a namespace that has been replaced.

  - name: claim-deletion
    title: Deleting claims
    flags: [volumes.enabled, volumes.claim-deletion]
    rules:
      - resources: [persistentvolumeclaims]
        verbs: [delete]
        why: "Deletes the unused claims of a deleted policy with `claimDeletionPolicy: Delete`."

  - name: usage-kubelet
    title: Usage from the kubelets
    flags: [volumes.enabled, volumes.usage-source=kubelet]
    rules:
      - resources: [nodes]
        verbs: [list, watch]
        why: Finds each kubelet's address.
      - resources: [serviceaccounts/token]
        namespace: own
        names: [holdkeeper-usage]
        verbs: [create]
        why: Gets the ten-minute token that kubelets are shown in place of its own.

  - name: usage-kubelet
    title: What the kubelets' token allows
    role: holdkeeper-usage
    flags: [volumes.enabled, volumes.usage-source=kubelet]
    rules:
      - resources: [nodes/stats]
        verbs: [get]
        why: Reads `/stats/summary`. A node that replays the token gains nothing else.

  - name: usage-prometheus
    title: Usage from Prometheus
    flags: [volumes.enabled, volumes.usage-source=prometheus]
    rules:
      - resources: [nodes]
        verbs: [list, watch]
        why: Names a kubelet whose version exports no volume statistics.

  - name: webhook
    title: The StatefulSet webhook
    values: [webhook.enabled]
    rules:
      - group: admissionregistration.k8s.io
        resources: [mutatingwebhookconfigurations]
        names: [holdkeeper]
        verbs: [list, watch, patch]
        why: Writes its certificate into the `caBundle`.
      - resources: [secrets]
        namespace: own
        names: [holdkeeper-webhook]
        verbs: [get, patch]
        why: Renews the certificate, which the replicas share.
      - resources: [secrets]
        namespace: own
        verbs: [list, watch, create]
        why: Creates and follows that Secret, and follows the journals.
      - group: holdkeeper.dev
        resources: [volumepolicies]
        verbs: [list, watch]
        why: Changes only StatefulSets that a policy names.

  - name: fencing
    title: Fencing
    flags: [fencing.enabled]
    rules:
      - group: holdkeeper.dev
        resources: [nodefences]
        verbs: [get, list, watch, create, patch, delete]
        why: Opens a fence on a taint or a timer, keeps its finalizer, and prunes released ones.
      - group: holdkeeper.dev
        resources: [nodefences/status]
        verbs: [update]
        why: Records each block before it is made, and reports.
      - resources: [nodes]
        verbs: [get, list, watch, patch]
        why: Follows readiness and reboots, and sets and lifts its own out-of-service taint.
      - resources: [pods]
        verbs: [list, watch]
        why: Finds the storage that a node uses.
      - resources: [persistentvolumeclaims, persistentvolumes]
        verbs: [get, list, watch]
        why: Follows a pod to its storage, live if the cache cannot.
      - group: storage.k8s.io
        resources: [volumeattachments]
        verbs: [get, list, watch]
        why: Finds the volumes that are attached to it.
      - group: storage.k8s.io
        resources: [storageclasses]
        verbs: [list, watch]
        why: Finds a volume's Ceph cluster and the name of its Secret.
      - resources: [configmaps]
        namespace: own
        verbs: [get, list, watch, create, patch, delete]
        why: Keeps a record of each node's storage addresses.
      - group: csiaddons.openshift.io
        resources: [networkfences]
        verbs: [get, list, watch, create, patch, delete]
        why: Has csi-addons block and unblock those addresses.
      - group: csiaddons.openshift.io
        resources: [csiaddonsnodes, networkfenceclasses]
        verbs: [list, watch]
        why: Learns the addresses from the driver, and picks a class.
      - resources: [configmaps]
        names: [ceph-csi-config, rook-ceph-csi-config]
        verbs: [get]
        why: Finds Ceph's monitors, to call them and never to block them.
      - resources: [secrets]
        namespace: own
        verbs: [get]
        why: "Reads a Ceph key for `fencing.backend: ceph`. The value `rbac.cephSecrets` adds a driver's own Secrets, by name."

  - name: power
    title: Fencing by power
    flags: [fencing.enabled, fencing.power]
    rules:
      - group: holdkeeper.dev
        resources: [nodepowers]
        verbs: [list, watch]
        why: Finds each node's BMC. Its Secret is read by name, from Holdkeeper's namespace.
      - group: holdkeeper.dev
        resources: [nodepowers/status]
        verbs: [update]
        why: Reports each check.

  - name: medik8s
    title: Working with medik8s
    flags: [fencing.medik8s]
    rules:
      - group: holdkeeper.dev
        resources: [fenceremediations]
        verbs: [get, list, watch, patch]
        why: Serves them, and sets and removes their finalizer.
      - group: holdkeeper.dev
        resources: [fenceremediationtemplates]
        verbs: [list, watch]
        why: Reports that they are served.
      - group: holdkeeper.dev
        resources: [fenceremediations/status, fenceremediationtemplates/status]
        verbs: [update]
        why: Tells NodeHealthCheck the outcome.
      - group: holdkeeper.dev
        resources: [nodepowers]
        verbs: [list]
        why: Finds the BMC for a template that asks for power.
      - group: coordination.k8s.io
        resources: [leases]
        namespace: medik8s-leases
        verbs: [get, list, create, patch, delete]
        why: "Takes a node's Lease during its update, and honours others'. The namespace follows `fencing.medik8s-lease-namespace`."

  - name: backups
    title: Backups
    flags: [backups.enabled]
    rules:
      - group: holdkeeper.dev
        resources: [backupschedules]
        verbs: [get, list, watch, patch]
        why: Reads the schedules, and records in an annotation which pods their hooks hold.
      - group: holdkeeper.dev
        resources: [backupschedules/status]
        verbs: [update]
        why: Claims each slot, and reports.
      - group: holdkeeper.dev
        resources: [volumerestores]
        verbs: [get, list, watch]
        why: Spares the run that a restore has chosen, and tells a restore that its flag is off.
      - group: holdkeeper.dev
        resources: [volumerestores/status]
        verbs: [update]
        why: Records that run, and reports.
      - resources: [persistentvolumeclaims]
        verbs: [get, list, watch]
        why: Selects claims, waits for their expansion, and spares a snapshot that one is being restored from.
      - resources: [persistentvolumes]
        verbs: [list, watch]
        why: Tells whether a claim's driver can snapshot it.
      - resources: [pods]
        verbs: [list, watch]
        why: Warns when one pod's claims are snapshotted separately.
      - group: snapshot.storage.k8s.io
        resources: [volumesnapshots]
        verbs: [get, list, watch, create, patch, delete]
        why: Takes, follows and prunes snapshots, labels a group's members, and marks a snapshot that is flawed or has lost its claim.
      - group: snapshot.storage.k8s.io
        resources: [volumesnapshotclasses]
        verbs: [list, watch]
        why: Checks that a schedule's class exists, and is of its claims' driver.
      - group: groupsnapshot.storage.k8s.io
        resources: [volumegroupsnapshots]
        verbs: [get, list, watch, create, delete]
        why: Takes, follows and prunes group snapshots.
      - group: groupsnapshot.storage.k8s.io
        resources: [volumegroupsnapshotclasses]
        verbs: [list, watch]
        why: Checks that a schedule's class exists, and is of its claims' driver.
      - group: velero.io
        resources: [backups]
        verbs: [get, list, watch, create]
        why: Starts and follows Velero Backups. Cluster-wide, since Velero's namespace may not exist yet.
      - group: velero.io
        resources: [deletebackuprequests]
        verbs: [list, watch, create]
        why: Has Velero prune a Backup with its data.
      - group: velero.io
        resources: [restores]
        verbs: [list, watch]
        why: Spares a Backup that is being restored.
      - group: apiextensions.k8s.io
        resources: [customresourcedefinitions]
        names: [backups.velero.io]
        verbs: [list, watch]
        why: Finds the fields of a template that Velero does not have.

  - name: backup-policies
    title: Backup policies
    flags: [backups.enabled, backups.policies]
    rules:
      - group: holdkeeper.dev
        resources: [backuppolicies]
        verbs: [list, watch]
        why: Reads the policies.
      - group: holdkeeper.dev
        resources: [backuppolicies/status]
        verbs: [update]
        why: Reports on them.
      - group: holdkeeper.dev
        resources: [backupschedules]
        verbs: [create, patch, delete]
        why: Keeps a policy's schedule in each of its namespaces.
      - resources: [namespaces]
        verbs: [list, watch]
        why: Finds those namespaces.

  - name: restore
    title: Restoring
    flags: [backups.enabled, backups.restore]
    rules:
      - resources: [persistentvolumeclaims]
        verbs: [create, patch]
        why: Creates claims from snapshots, and gives a clone's claims their StatefulSet's labels.
      - group: apps
        resources: [statefulsets]
        verbs: [get, list, watch]
        why: Finds the claims that a StatefulSet needs.
      - group: storage.k8s.io
        resources: [storageclasses]
        verbs: [get, list, watch]
        why: Checks that a claim's class exists, and whether it waits for a pod.
      - resources: [resourcequotas]
        verbs: [list, watch]
        why: Checks that the quota covers all new claims before the first is created.

  - name: restore-in-place
    title: Restoring in place
    flags: [backups.enabled, backups.restore, backups.restore-in-place]
    rules:
      - group: holdkeeper.dev
        resources: [volumerestores]
        verbs: [patch]
        why: Sets and removes their finalizer.
      - resources: [persistentvolumeclaims]
        verbs: [delete]
        why: Deletes scratch claims, and replaces a claim once its volume is retained.
      - resources: [persistentvolumes]
        verbs: [get, patch]
        why: Sets a volume to `Retain` and back, and reserves it for a claim. Holdkeeper cannot delete a volume.
      - group: apps
        resources: [statefulsets]
        verbs: [patch]
        why: Scales a StatefulSet to zero and back, and restores its field managers.
      - resources: [pods]
        verbs: [delete]
        why: Ends an unready pod that Kubernetes would leave running at zero replicas, and one that started on a replaced claim. Never by force.
      - resources: [nodes]
        verbs: [list, watch]
        why: Selects a node for the new volumes.
      - group: storage.k8s.io
        resources: [volumeattachments]
        verbs: [list, watch]
        why: Waits for volumes to detach.
      - resources: [namespaces]
        verbs: [get]
        why: Never binds a volume in a namespace that has been replaced.
      - resources: [secrets]
        namespace: own
        verbs: [get, list, watch, create, patch, delete]
        why: Keeps the journal of a swap, and the record of the volumes that it replaced.

  - name: drills
    title: Drills
    flags: [backups.enabled, backups.restore]
    rules:
      - group: holdkeeper.dev
        resources: [backupschedules]
        verbs: [patch]
        why: Records each drill in an annotation.
      - resources: [persistentvolumeclaims]
        verbs: [create, patch, delete]
        why: Creates a drill's copies, selects a node for them, and deletes them.
      - resources: [nodes]
        verbs: [list, watch]
        why: Finds that node.
      - group: storage.k8s.io
        resources: [storageclasses]
        verbs: [list, watch]
        why: Tells whether a copy needs one.
      - group: groupsnapshot.storage.k8s.io
        resources: [volumegroupsnapshots]
        verbs: [patch]
        why: Marks a group as verified.

  - name: retain-contents
    title: Snapshots that outlive their namespace
    flags: [backups.enabled, backups.retain-contents]
    rules:
      - group: snapshot.storage.k8s.io
        resources: [volumesnapshotcontents]
        verbs: [get, list, watch, patch, delete]
        why: Retains the contents of a schedule with `outliveNamespace`, and frees each when its snapshot is pruned.

  - name: velero-schedules
    title: Backups in place of Velero's scheduler
    flags: [backups.enabled, backups.serve-velero-schedules]
    rules:
      - group: velero.io
        resources: [schedules]
        verbs: [get, list, watch, patch]
        why: Runs them, writes their status and resets `skipImmediately`.

  - name: updates
    title: Updates
    flags: [updates.enabled]
    rules:
      - group: holdkeeper.dev
        resources: [nodeupdategroups]
        verbs: [get, list, watch]
        why: Reads the groups.
      - group: holdkeeper.dev
        resources: [nodeupdategroups/status]
        verbs: [update]
        why: Reports on them.
      - group: holdkeeper.dev
        resources: [nodefences]
        verbs: [list, watch]
        why: Counts fenced nodes against the budget.
      - resources: [nodes]
        verbs: [get, list, watch, patch]
        why: Counts the budget, cordons, marks, grants and uncordons.
      - group: coordination.k8s.io
        resources: [leases]
        namespace: kube-node-lease
        verbs: [list]
        why: Tells a live node from a dead one that is still Ready.
      - resources: [pods]
        verbs: [get, list, watch]
        why: Finds what a drain must evict, and waits for it to go and come back.
      - resources: [pods/eviction]
        verbs: [create]
        why: Drains a node within its pods' disruption budgets. A drain never deletes a pod.
      - group: policy
        resources: [poddisruptionbudgets]
        verbs: [list, watch]
        why: Retries an eviction when its budget allows, and names one that never will.
      - group: apps
        resources: [statefulsets]
        verbs: [list, watch]
        why: Tells whether an evicted pod is still wanted, and which replicas a StatefulSet should have.
      - resources: [persistentvolumeclaims]
        verbs: [list, watch]
        why: Tells which attached volumes belong to pods that stay, and waits for an expansion.
      - group: velero.io
        resources: [backups]
        verbs: [list, watch]
        why: Waits for a Velero Backup of the node's pods.
      - group: storage.k8s.io
        resources: [volumeattachments]
        verbs: [list, watch]
        why: Waits for volumes to detach.
      - resources: [persistentvolumes]
        verbs: [list, watch]
        why: Finds an attachment that can never detach, before a drain evicts anything.
      - resources: [configmaps]
        namespace: own
        names: [holdkeeper-updates]
        verbs: [get, list, watch, patch]
        why: Keeps the ledger of reserved slots, canaries and failures.
      - resources: [configmaps]
        namespace: own
        verbs: [create]
        why: Creates the ledger.

  - name: deckhouse
    title: Updates for Deckhouse
    flags: [updates.enabled, updates.deckhouse]
    rules:
      - group: deckhouse.io
        resources: [nodegroups]
        verbs: [get, list, watch]
        why: Reads each group's limits, mode and windows.
      - resources: [secrets]
        namespace: d8-cloud-instance-manager
        names: [configuration-checksums]
        verbs: [get, list, watch]
        why: Tells which nodes are up to date.

  - name: fleetlock
    title: FleetLock
    values: [fleetLock.enabled]
    rules:
      - resources: [nodes]
        verbs: [get, list, watch, patch]
        why: Finds the caller's Node, and writes its request.

  - name: agent
    title: The agent
    role: holdkeeper-agent
    values: [agent.enabled]
    rules:
      - resources: [nodes]
        verbs: [get, patch]
        why: Asks for its node's update and reports the end. An admission policy narrows the patch.

  - name: verify
    title: Running a drill's Job
    role: holdkeeper-verify
    rules:
      - group: batch
        resources: [cronjobs]
        verbs: [get]
        why: Reads the check that `verify.cronJobName` names. The chart binds this role nowhere; a namespace binds it to Holdkeeper's ServiceAccount.
      - group: batch
        resources: [jobs]
        verbs: [get, create, delete]
        why: Runs that check on the drill's copies.

  - name: hooks
    title: Running hooks in pods
    role: holdkeeper-hooks
    rules:
      - resources: [pods]
        verbs: [get]
        why: Reads a pod's hooks and containers. The role is never bound for the cluster; `rbac.hookNamespaces` or a namespace binds it.
      - resources: [pods/exec]
        verbs: [get, create]
        why: Runs those hooks. A WebSocket exec is a `get`, and from Kubernetes 1.35 it needs `create` too.
      - group: groupsnapshot.storage.k8s.io
        resources: [volumegroupsnapshots]
        verbs: [patch]
        why: Marks a group's consistency.

  - name: remediation
    title: NodeHealthCheck
    role: holdkeeper-remediation
    flags: [fencing.medik8s]
    rules:
      - group: holdkeeper.dev
        resources: [fenceremediationtemplates]
        verbs: [get, list, watch]
        why: NodeHealthCheck gets this role through its label.
      - group: holdkeeper.dev
        resources: [fenceremediations]
        verbs: [get, list, watch, create, update, patch, delete]
        why: It creates one for each unhealthy node, and marks and deletes it.

  - name: view
    title: Reading a namespace's resources
    role: holdkeeper-view
    rules:
      - group: holdkeeper.dev
        resources: [backupschedules, volumepolicies, volumerestores]
        verbs: [get, list, watch]
        why: Part of the built-in `view`.

  - name: edit
    title: Editing a namespace's resources
    role: holdkeeper-edit
    rules:
      - group: holdkeeper.dev
        resources: [backupschedules, volumepolicies, volumerestores]
        verbs: [get, list, watch, create, update, patch, delete]
        why: Part of the built-in `edit` and `admin`. None of them acts outside its namespace.

  - name: view-snapshots
    title: Listing a namespace's snapshots
    role: holdkeeper-view
    flags: [backups.enabled]
    rules:
      - group: snapshot.storage.k8s.io
        resources: [volumesnapshots]
        verbs: [get, list, watch]
        why: For `backup list` and `backup coverage`. The built-in `edit` and `admin` include `view`.
      - group: groupsnapshot.storage.k8s.io
        resources: [volumegroupsnapshots]
        verbs: [get, list, watch]
        why: The same.

  - name: hold-snapshots
    title: Holding a namespace's snapshots
    role: holdkeeper-edit
    flags: [backups.enabled]
    values: [rbac.tenantHolds]
    rules:
      - group: snapshot.storage.k8s.io
        resources: [volumesnapshots]
        verbs: [get, list, watch, patch]
        why: For `backup hold` and `backup unhold`. An admission policy narrows the patch.
      - group: groupsnapshot.storage.k8s.io
        resources: [volumegroupsnapshots]
        verbs: [get, list, watch, patch]
        why: The same.

  - name: cluster-view
    title: Reading the cluster's resources
    role: holdkeeper-cluster-view
    rules:
      - group: holdkeeper.dev
        resources: [backuppolicies, backupschedules, fenceremediations, fenceremediationtemplates, nodefences, nodepowers, nodeupdategroups, volumepolicies, volumerestores]
        verbs: [get, list, watch]
        why: For those who watch over the cluster.

  - name: cluster-edit
    title: Editing the cluster's resources
    role: holdkeeper-cluster-edit
    rules:
      - group: holdkeeper.dev
        resources: [backuppolicies, nodefences, nodeupdategroups]
        verbs: [get, list, watch, create, update, patch, delete]
        why: For cluster administrators only, since a NodeFence takes a node out of service, and a BackupPolicy acts in any namespace.
