# Every replica exports the state of the cluster, so each rule takes the maximum over them. Each alert
# has a test in alerts.test.yaml, and an entry in docs/runbooks.md.
#
# Where `honorLabels` is overridden, as on OpenShift, an object's namespace arrives as `exported_namespace`.
groups:
  - name: holdkeeper
    rules:
      - alert: HoldkeeperNoLeader
        expr: absent(leader_election_master_status{name="holdkeeper"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of Holdkeeper leads, so no node is fenced and no backup starts.
          runbook: docs/runbooks.md#holdkeepernoleader
          runbook_url: docs/runbooks.md#holdkeepernoleader

      - alert: HoldkeeperCacheStale
        expr: |
          max by (kind) (time() - holdkeeper_cache_last_contact_timestamp_seconds) > 300
          or max by (kind) (holdkeeper_cache_watches{state=~"syncing|failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Holdkeeper's view of the kind {{ $labels.kind }} is out of date.
          runbook: docs/runbooks.md#holdkeepercachestale
          runbook_url: docs/runbooks.md#holdkeepercachestale

      - alert: HoldkeeperKindForbidden
        expr: max by (kind) (holdkeeper_cache_watches{state="forbidden"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Holdkeeper may not read the kind {{ $labels.kind }}.
          runbook: docs/runbooks.md#holdkeeperkindforbidden
          runbook_url: docs/runbooks.md#holdkeeperkindforbidden

      - alert: HoldkeeperFlagRefused
        expr: max by (key) (holdkeeper_flag_refused) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Holdkeeper refuses the value of the flag {{ $labels.key }}.
          runbook: docs/runbooks.md#holdkeeperflagrefused
          runbook_url: docs/runbooks.md#holdkeeperflagrefused

      - alert: HoldkeeperResourceBlocked
        expr: max by (kind, namespace, exported_namespace, name, reason) (holdkeeper_waits{severity="Blocked"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is blocked: {{ $labels.reason }}."
          runbook: docs/runbooks.md#holdkeeperresourceblocked
          runbook_url: docs/runbooks.md#holdkeeperresourceblocked

      - alert: HoldkeeperNeedsPerson
        # Without the reason, whose changes would restart the clock.
        expr: max by (kind, namespace, exported_namespace, name) (holdkeeper_needs_person) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} needs a person."
          runbook: docs/runbooks.md#holdkeeperneedsperson
          runbook_url: docs/runbooks.md#holdkeeperneedsperson

  - name: holdkeeper-volumes
    rules:
      - alert: HoldkeeperResizeStalled
        expr: |
          count by (namespace, exported_namespace, policy) (
            max by (namespace, exported_namespace, policy, claim) (holdkeeper_volume_claim_state{state=~"Stalled|Infeasible|Blocked"})
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: VolumePolicy {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.policy }} cannot grow or change {{ $value }} of its claims.
          runbook: docs/runbooks.md#holdkeeperresizestalled
          runbook_url: docs/runbooks.md#holdkeeperresizestalled

      - alert: HoldkeeperVolumeAtMaxSize
        expr: max by (namespace, exported_namespace, name) (holdkeeper_waits{kind="VolumePolicy", reason="AtMaxSize"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: VolumePolicy {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has a claim that is filling up and may not grow.
          runbook: docs/runbooks.md#holdkeepervolumeatmaxsize
          runbook_url: docs/runbooks.md#holdkeepervolumeatmaxsize

      - alert: HoldkeeperVolumeNearMaxSize
        expr: max by (namespace, exported_namespace, name) (holdkeeper_waits{kind="VolumePolicy", reason="NearMaxSize"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: VolumePolicy {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has a claim that is near its maxSize.
          runbook: docs/runbooks.md#holdkeepervolumenearmaxsize
          runbook_url: docs/runbooks.md#holdkeepervolumenearmaxsize

      - alert: HoldkeeperVolumeUsageUnknown
        expr: max by (namespace, exported_namespace, name) (holdkeeper_waits{kind="VolumePolicy", reason=~"UsageUnknown|UsageNotPerClaim|UsageSourceOff"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: VolumePolicy {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has a claim whose usage is unknown, so it will not grow.
          runbook: docs/runbooks.md#holdkeepervolumeusageunknown
          runbook_url: docs/runbooks.md#holdkeepervolumeusageunknown

  - name: holdkeeper-fencing
    rules:
      - alert: HoldkeeperNodeDown
        expr: max by (name) (holdkeeper_needs_person{kind="Node", reason=~"NodeNotReady|AutoFence.*|NotFenceable"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.name }} is NotReady, and its volumes wait for a person to fence it.
          runbook: docs/runbooks.md#holdkeepernodedown
          runbook_url: docs/runbooks.md#holdkeepernodedown

      - alert: HoldkeeperNodeNotFenced
        # Without the reason, whose changes would restart the clock.
        expr: max by (node, name) (holdkeeper_fencing_not_fenced) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: NodeFence {{ $labels.name }} has not cut node {{ $labels.node }} off its storage.
          runbook: docs/runbooks.md#holdkeepernodenotfenced
          runbook_url: docs/runbooks.md#holdkeepernodenotfenced

      - alert: HoldkeeperNodeUnfenceable
        expr: max by (node, reason) (holdkeeper_fencing_node_unfenceable) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} could not be fenced if it died: {{ $labels.reason }}."
          runbook: docs/runbooks.md#holdkeepernodeunfenceable
          runbook_url: docs/runbooks.md#holdkeepernodeunfenceable

      - alert: HoldkeeperPowerNotReady
        expr: min by (node) (holdkeeper_fencing_power_ready) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The BMC of node {{ $labels.node }} fails its check.
          runbook: docs/runbooks.md#holdkeeperpowernotready
          runbook_url: docs/runbooks.md#holdkeeperpowernotready

  - name: holdkeeper-backups
    rules:
      - alert: HoldkeeperBackupOverdue
        expr: max by (kind, namespace, exported_namespace, name) (holdkeeper_backup_overdue_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} is overdue.
          runbook: docs/runbooks.md#holdkeeperbackupoverdue
          runbook_url: docs/runbooks.md#holdkeeperbackupoverdue

      - alert: HoldkeeperBackupFailing
        expr: max by (kind, namespace, exported_namespace, name) (holdkeeper_backup_last_run_succeeded) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} failed.
          runbook: docs/runbooks.md#holdkeeperbackupfailing
          runbook_url: docs/runbooks.md#holdkeeperbackupfailing

      - alert: HoldkeeperBackupTooOld
        expr: max by (kind, namespace, exported_namespace, name) (time() - holdkeeper_backup_too_old_timestamp_seconds) > 0
        # The backup of that second slot may still be under way.
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has no good backup of its last two slots."
          runbook: docs/runbooks.md#holdkeeperbackuptooold
          runbook_url: docs/runbooks.md#holdkeeperbackuptooold

      - alert: HoldkeeperClaimsUnprotected
        # Only where a schedule shows that backups are wanted. The alerts above cover Stale claims.
        expr: |
          max by (namespace, exported_namespace) (sum without (coverage) (holdkeeper_backup_claims{coverage=~"Unprotected|Unsupported"})) > 0
          and on (namespace, exported_namespace) holdkeeper_resource_ready{kind="BackupSchedule"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No schedule backs up {{ $value }} of the claims in {{ or $labels.exported_namespace $labels.namespace }}.
          runbook: docs/runbooks.md#holdkeeperclaimsunprotected
          runbook_url: docs/runbooks.md#holdkeeperclaimsunprotected

      - alert: HoldkeeperPodNotThawed
        expr: max by (kind, namespace, exported_namespace, name) (holdkeeper_waits{reason="ThawFailed", severity="Blocked"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A hook of {{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} may have left a pod frozen.
          runbook: docs/runbooks.md#holdkeeperpodnotthawed
          runbook_url: docs/runbooks.md#holdkeeperpodnotthawed

      - alert: HoldkeeperBackupVerificationFailed
        expr: max by (kind, namespace, exported_namespace, name) (holdkeeper_backup_last_verification_succeeded) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last drill of {{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} failed.
          runbook: docs/runbooks.md#holdkeeperbackupverificationfailed
          runbook_url: docs/runbooks.md#holdkeeperbackupverificationfailed

      - alert: HoldkeeperBackupUnverified
        expr: max by (kind, namespace, exported_namespace, name) (time() - holdkeeper_backup_unverified_timestamp_seconds) > 0
        # The drill of that second slot may still be under way.
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: No drill of {{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has passed in its last two slots.
          runbook: docs/runbooks.md#holdkeeperbackupunverified
          runbook_url: docs/runbooks.md#holdkeeperbackupunverified

  - name: holdkeeper-updates
    rules:
      - alert: HoldkeeperUpdateStalled
        # A node may wait in the queue for days, until its window opens.
        expr: max by (node, phase) (time() - holdkeeper_update_phase_start_timestamp_seconds{phase!="Waiting"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The update of node {{ $labels.node }} has been {{ $labels.phase }} for over an hour.
          runbook: docs/runbooks.md#holdkeeperupdatestalled
          runbook_url: docs/runbooks.md#holdkeeperupdatestalled
      - alert: HoldkeeperUpdatesHalted
        expr: max by (group) (holdkeeper_update_group_halted) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A failed update has halted the NodeUpdateGroup {{ $labels.group }}.
          runbook: docs/runbooks.md#holdkeeperupdateshalted
          runbook_url: docs/runbooks.md#holdkeeperupdateshalted
      - alert: HoldkeeperUpdateGateClosed
        # Each drain may close a gate for some minutes.
        expr: max by (group, gate) (holdkeeper_update_gate_open) == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.gate }} has held back the updates of {{ $labels.group }} for six hours.
          runbook: docs/runbooks.md#holdkeeperupdategateclosed
          runbook_url: docs/runbooks.md#holdkeeperupdategateclosed
