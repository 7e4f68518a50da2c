# promtool test rules config/monitoring/alerts.test.yaml
#
# Each test has series that must fire and series that must not. The clock starts at 0.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a standby alone is no leader, and a handover is no alarm
    interval: 1m
    input_series:
      - series: leader_election_master_status{name="holdkeeper", instance="a"}
        values: 1x4 0x25
      - series: leader_election_master_status{name="holdkeeper", instance="b"}
        values: 0x5 1x4 stale
      - series: leader_election_master_status{name="kube-scheduler"}
        values: 1x30
    alert_rule_test:
      - {alertname: HoldkeeperNoLeader, eval_time: 5m}
      - {alertname: HoldkeeperNoLeader, eval_time: 10m}
      - alertname: HoldkeeperNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of Holdkeeper leads, so no node is fenced and no backup starts.
              runbook: docs/runbooks.md#holdkeepernoleader
              runbook_url: docs/runbooks.md#holdkeepernoleader

  - name: a ceiling and unknown usage alarm, and a short gap or a wait for a sample does not
    interval: 1m
    input_series:
      - series: holdkeeper_waits{kind="VolumePolicy", namespace="shop", name="full", reason="AtMaxSize"}
        values: 1x20
      - series: holdkeeper_waits{kind="VolumePolicy", namespace="shop", name="near", reason="NearMaxSize"}
        values: 1x20
      - series: holdkeeper_waits{kind="VolumePolicy", namespace="shop", name="blind", reason="UsageUnknown"}
        values: 1x20
      - series: holdkeeper_waits{kind="VolumePolicy", namespace="shop", name="gap", reason="UsageUnknown"}
        values: 1x5 stale
      - series: holdkeeper_waits{kind="VolumePolicy", namespace="shop", name="grown", reason="AwaitingSample"}
        values: 1x20
    alert_rule_test:
      - {alertname: HoldkeeperVolumeUsageUnknown, eval_time: 5m}
      - alertname: HoldkeeperVolumeAtMaxSize
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, name: full}
            exp_annotations:
              summary: VolumePolicy shop/full has a claim that is filling up and may not grow.
              runbook: docs/runbooks.md#holdkeepervolumeatmaxsize
              runbook_url: docs/runbooks.md#holdkeepervolumeatmaxsize
      - alertname: HoldkeeperVolumeNearMaxSize
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: near}
            exp_annotations:
              summary: VolumePolicy shop/near has a claim that is near its maxSize.
              runbook: docs/runbooks.md#holdkeepervolumenearmaxsize
              runbook_url: docs/runbooks.md#holdkeepervolumenearmaxsize
      - alertname: HoldkeeperVolumeUsageUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: blind}
            exp_annotations:
              summary: VolumePolicy shop/blind has a claim whose usage is unknown, so it will not grow.
              runbook: docs/runbooks.md#holdkeepervolumeusageunknown
              runbook_url: docs/runbooks.md#holdkeepervolumeusageunknown

  - name: a silent or failing watch is stale, and a missing CRD is not
    interval: 1m
    input_series:
      - series: holdkeeper_cache_last_contact_timestamp_seconds{kind="Pod"}
        values: 0x15
      - series: holdkeeper_cache_last_contact_timestamp_seconds{kind="Node"}
        values: 0+60x15
      - series: holdkeeper_cache_watches{kind="NodeFence", state="failing"}
        values: 1x15
      - series: holdkeeper_cache_watches{kind="Backup", state="missing"}
        values: 1x15
      - series: holdkeeper_cache_watches{kind="NodeGroup", state="forbidden"}
        values: 1x15
    alert_rule_test:
      - {alertname: HoldkeeperCacheStale, eval_time: 4m}
      - alertname: HoldkeeperCacheStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Pod}
            exp_annotations:
              summary: Holdkeeper's view of the kind Pod is out of date.
              runbook: docs/runbooks.md#holdkeepercachestale
              runbook_url: docs/runbooks.md#holdkeepercachestale
          - exp_labels: {severity: warning, kind: NodeFence}
            exp_annotations:
              summary: Holdkeeper's view of the kind NodeFence is out of date.
              runbook: docs/runbooks.md#holdkeepercachestale
              runbook_url: docs/runbooks.md#holdkeepercachestale
      - alertname: HoldkeeperKindForbidden
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, kind: NodeGroup}
            exp_annotations:
              summary: Holdkeeper may not read the kind NodeGroup.
              runbook: docs/runbooks.md#holdkeeperkindforbidden
              runbook_url: docs/runbooks.md#holdkeeperkindforbidden

  - name: a refused flag fires once for both replicas, until it is corrected
    interval: 1m
    input_series:
      - series: holdkeeper_flag_refused{key="fencing.auto-after", instance="a"}
        values: 1x9 stale
      - series: holdkeeper_flag_refused{key="fencing.auto-after", instance="b"}
        values: 1x9 stale
    alert_rule_test:
      - alertname: HoldkeeperFlagRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, key: fencing.auto-after}
            exp_annotations:
              summary: Holdkeeper refuses the value of the flag fencing.auto-after.
              runbook: docs/runbooks.md#holdkeeperflagrefused
              runbook_url: docs/runbooks.md#holdkeeperflagrefused
      - {alertname: HoldkeeperFlagRefused, eval_time: 11m}

  - name: only a wait that needs a person counts as blocked
    interval: 1m
    input_series:
      - series: holdkeeper_waits{kind="BackupSchedule", namespace="shop", name="db", reason="InvalidSchedule", severity="Blocked"}
        values: 1x70
      - series: holdkeeper_waits{kind="NodeFence", name="a", reason="AwaitingReboot", severity="Note"}
        values: 1x70
    alert_rule_test:
      - {alertname: HoldkeeperResourceBlocked, eval_time: 59m}
      - alertname: HoldkeeperResourceBlocked
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, kind: BackupSchedule, namespace: shop, name: db, reason: InvalidSchedule}
            exp_annotations:
              summary: "BackupSchedule db is blocked: InvalidSchedule."
              runbook: docs/runbooks.md#holdkeeperresourceblocked
              runbook_url: docs/runbooks.md#holdkeeperresourceblocked

  - name: a stalled claim is counted once, and one that is growing not at all
    interval: 1m
    input_series:
      - series: holdkeeper_volume_claim_state{namespace="shop", policy="db", claim="data-0", state="Stalled", instance="a"}
        values: 1x10
      - series: holdkeeper_volume_claim_state{namespace="shop", policy="db", claim="data-0", state="Stalled", instance="b"}
        values: 1x10
      - series: holdkeeper_volume_claim_state{namespace="shop", policy="db", claim="data-1", state="Infeasible", instance="a"}
        values: 1x10
      - series: holdkeeper_volume_claim_state{namespace="shop", policy="logs", claim="logs-0", state="ControllerResizing", instance="a"}
        values: 1x10
    alert_rule_test:
      - alertname: HoldkeeperResizeStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: db}
            exp_annotations:
              summary: VolumePolicy shop/db cannot grow or change 2 of its claims.
              runbook: docs/runbooks.md#holdkeeperresizestalled
              runbook_url: docs/runbooks.md#holdkeeperresizestalled

  - name: a fence that is late fires although its reason changes, and a prompt one does not
    interval: 1m
    input_series:
      - series: holdkeeper_fencing_not_fenced{node="a", name="a-1", reason="AwaitingBackend"}
        values: 1 stale
      - series: holdkeeper_fencing_not_fenced{node="a", name="a-1", reason="Unanswered"}
        values: _ 1x5
      - series: holdkeeper_fencing_not_fenced{node="b", name="b-1", reason="AwaitingBackend"}
        values: _ 1 1 stale
    alert_rule_test:
      - alertname: HoldkeeperNodeNotFenced
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, name: a-1}
            exp_annotations:
              summary: NodeFence a-1 has not cut node a off its storage.
              runbook: docs/runbooks.md#holdkeepernodenotfenced
              runbook_url: docs/runbooks.md#holdkeepernodenotfenced

  - name: a new node gets time to report its address
    interval: 1m
    input_series:
      - series: holdkeeper_fencing_node_unfenceable{node="a", reason="NoAddress"}
        values: 1x40
      - series: holdkeeper_fencing_node_unfenceable{node="b", reason="NoAddress"}
        values: _x25 1x15
    alert_rule_test:
      - alertname: HoldkeeperNodeUnfenceable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, reason: NoAddress}
            exp_annotations:
              summary: "Node a could not be fenced if it died: NoAddress."
              runbook: docs/runbooks.md#holdkeepernodeunfenceable
              runbook_url: docs/runbooks.md#holdkeepernodeunfenceable

  - name: a BMC that keeps failing its check fires, and one that recovers does not
    interval: 1m
    input_series:
      - series: holdkeeper_fencing_power_ready{node="a"}
        values: 0x40
      - series: holdkeeper_fencing_power_ready{node="b"}
        values: 0x20 1x20
    alert_rule_test:
      - alertname: HoldkeeperPowerNotReady
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations:
              summary: The BMC of node a fails its check.
              runbook: docs/runbooks.md#holdkeeperpowernotready
              runbook_url: docs/runbooks.md#holdkeeperpowernotready

  - name: an overdue run and a failed one fire, and a healthy schedule does not
    interval: 1m
    input_series:
      - series: holdkeeper_backup_overdue_seconds{kind="BackupSchedule", namespace="shop", name="late"}
        values: 0+60x30
      - series: holdkeeper_backup_overdue_seconds{kind="BackupSchedule", namespace="shop", name="healthy"}
        values: 0x30
      - series: holdkeeper_backup_last_run_succeeded{kind="BackupSchedule", namespace="shop", name="failing"}
        values: 0x30
      - series: holdkeeper_backup_last_run_succeeded{kind="BackupSchedule", namespace="shop", name="healthy"}
        values: 1x30
    alert_rule_test:
      - {alertname: HoldkeeperBackupOverdue, eval_time: 15m}
      - alertname: HoldkeeperBackupOverdue
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, kind: BackupSchedule, namespace: shop, name: late}
            exp_annotations:
              summary: A run of BackupSchedule shop/late is overdue.
              runbook: docs/runbooks.md#holdkeeperbackupoverdue
              runbook_url: docs/runbooks.md#holdkeeperbackupoverdue
      - alertname: HoldkeeperBackupFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, kind: BackupSchedule, namespace: shop, name: failing}
            exp_annotations:
              summary: The last run of BackupSchedule shop/failing failed.
              runbook: docs/runbooks.md#holdkeeperbackupfailing
              runbook_url: docs/runbooks.md#holdkeeperbackupfailing

  - name: unprotected claims fire only in a namespace that has a schedule, and replicas are not added up
    interval: 1m
    input_series:
      - series: holdkeeper_resource_ready{kind="BackupSchedule", namespace="shop", name="db"}
        values: 1x70
      - series: holdkeeper_backup_claims{namespace="shop", coverage="Unprotected", instance="a"}
        values: 2x70
      - series: holdkeeper_backup_claims{namespace="shop", coverage="Unsupported", instance="a"}
        values: 1x70
      - series: holdkeeper_backup_claims{namespace="shop", coverage="Unprotected", instance="b"}
        values: 2x70
      - series: holdkeeper_resource_ready{kind="VolumePolicy", namespace="sandbox", name="db"}
        values: 1x70
      - series: holdkeeper_backup_claims{namespace="sandbox", coverage="Unprotected"}
        values: 5x70
      - series: holdkeeper_resource_ready{kind="BackupSchedule", namespace="web", name="db"}
        values: 1x70
      - series: holdkeeper_backup_claims{namespace="web", coverage="Stale"}
        values: 1x70
      - series: holdkeeper_backup_claims{namespace="web", coverage="Exempt"}
        values: 1x70
    alert_rule_test:
      - {alertname: HoldkeeperClaimsUnprotected, eval_time: 55m}
      - alertname: HoldkeeperClaimsUnprotected
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop}
            exp_annotations:
              summary: No schedule backs up 3 of the claims in shop.
              runbook: docs/runbooks.md#holdkeeperclaimsunprotected
              runbook_url: docs/runbooks.md#holdkeeperclaimsunprotected

  - name: a failed drill and drills that have stopped fire, and a proven schedule does not
    interval: 1m
    input_series:
      - series: holdkeeper_backup_last_verification_succeeded{kind="BackupSchedule", namespace="shop", name="corrupt"}
        values: 0x140
      - series: holdkeeper_backup_last_verification_succeeded{kind="BackupSchedule", namespace="shop", name="proven"}
        values: 1x140
      - series: holdkeeper_backup_unverified_timestamp_seconds{kind="BackupSchedule", namespace="shop", name="stopped"}
        values: 600x140
      - series: holdkeeper_backup_unverified_timestamp_seconds{kind="BackupSchedule", namespace="shop", name="proven"}
        values: 86400x140
    alert_rule_test:
      - alertname: HoldkeeperBackupVerificationFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, kind: BackupSchedule, namespace: shop, name: corrupt}
            exp_annotations:
              summary: The last drill of BackupSchedule shop/corrupt failed.
              runbook: docs/runbooks.md#holdkeeperbackupverificationfailed
              runbook_url: docs/runbooks.md#holdkeeperbackupverificationfailed
      - {alertname: HoldkeeperBackupUnverified, eval_time: 125m}
      - alertname: HoldkeeperBackupUnverified
        eval_time: 135m
        exp_alerts:
          - exp_labels: {severity: warning, kind: BackupSchedule, namespace: shop, name: stopped}
            exp_annotations:
              summary: No drill of BackupSchedule shop/stopped has passed in its last two slots.
              runbook: docs/runbooks.md#holdkeeperbackupunverified
              runbook_url: docs/runbooks.md#holdkeeperbackupunverified

  - name: a pod that stays frozen is an alarm, and one that has thawed is not
    interval: 1m
    input_series:
      - series: holdkeeper_waits{kind="BackupSchedule", namespace="shop", name="stuck", reason="ThawFailed", severity="Blocked"}
        values: 1x10
      - series: holdkeeper_waits{kind="BackupSchedule", namespace="shop", name="thawed", reason="ThawFailed", severity="Warning"}
        values: 1x10
    alert_rule_test:
      - {alertname: HoldkeeperPodNotThawed, eval_time: 4m}
      - alertname: HoldkeeperPodNotThawed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, kind: BackupSchedule, namespace: shop, name: stuck}
            exp_annotations:
              summary: A hook of BackupSchedule shop/stuck may have left a pod frozen.
              runbook: docs/runbooks.md#holdkeeperpodnotthawed
              runbook_url: docs/runbooks.md#holdkeeperpodnotthawed

  - name: namesakes stay apart where the monitoring stack renames the namespace label
    interval: 1m
    input_series:
      - series: holdkeeper_backup_last_run_succeeded{kind="BackupSchedule", namespace="holdkeeper-system", exported_namespace="shop", name="nightly"}
        values: 0x10
      - series: holdkeeper_backup_last_run_succeeded{kind="BackupSchedule", namespace="holdkeeper-system", exported_namespace="web", name="nightly"}
        values: 1x10
    alert_rule_test:
      - alertname: HoldkeeperBackupFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, kind: BackupSchedule, namespace: holdkeeper-system, exported_namespace: shop, name: nightly}
            exp_annotations:
              summary: The last run of BackupSchedule shop/nightly failed.
              runbook: docs/runbooks.md#holdkeeperbackupfailing
              runbook_url: docs/runbooks.md#holdkeeperbackupfailing

  - name: a long drain fires, and a long wait in the queue does not
    interval: 1m
    input_series:
      - series: holdkeeper_update_phase_start_timestamp_seconds{node="a", phase="Draining"}
        values: 0x70
      - series: holdkeeper_update_phase_start_timestamp_seconds{node="b", phase="Waiting"}
        values: 0x70
    alert_rule_test:
      - {alertname: HoldkeeperUpdateStalled, eval_time: 60m}
      - alertname: HoldkeeperUpdateStalled
        eval_time: 67m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, phase: Draining}
            exp_annotations:
              summary: The update of node a has been Draining for over an hour.
              runbook: docs/runbooks.md#holdkeeperupdatestalled
              runbook_url: docs/runbooks.md#holdkeeperupdatestalled

  - name: a halt fires at once, and a gate only if it stays closed
    interval: 1m
    input_series:
      - series: holdkeeper_update_group_halted{group="db"}
        values: 0x9 1x400
      - series: holdkeeper_update_gate_open{group="db", gate="alerts"}
        values: 0x400
      - series: holdkeeper_update_gate_open{group="db", gate="ceph"}
        values: 0x200 1x5 0x200
    alert_rule_test:
      - {alertname: HoldkeeperUpdatesHalted, eval_time: 9m}
      - alertname: HoldkeeperUpdatesHalted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, group: db}
            exp_annotations:
              summary: A failed update has halted the NodeUpdateGroup db.
              runbook: docs/runbooks.md#holdkeeperupdateshalted
              runbook_url: docs/runbooks.md#holdkeeperupdateshalted
      - {alertname: HoldkeeperUpdateGateClosed, eval_time: 355m}
      - alertname: HoldkeeperUpdateGateClosed
        eval_time: 365m
        exp_alerts:
          - exp_labels: {severity: warning, group: db, gate: alerts}
            exp_annotations:
              summary: The gate alerts has held back the updates of db for six hours.
              runbook: docs/runbooks.md#holdkeeperupdategateclosed
              runbook_url: docs/runbooks.md#holdkeeperupdategateclosed

  - name: a need for a person is one alert whatever its reason, and a dead node is another
    interval: 1m
    input_series:
      - series: holdkeeper_needs_person{kind="NodeUpdateGroup", name="db", reason="DrainTimedOut"}
        values: 1x19 stale
      - series: holdkeeper_needs_person{kind="NodeUpdateGroup", name="db", reason="DrainRetried"}
        values: _x20 1x20
      - series: holdkeeper_needs_person{kind="Node", name="a", reason="NodeNotReady"}
        values: 1x10 stale
      - series: holdkeeper_needs_person{kind="Node", name="b", reason="NoUpdateGroup"}
        values: 1x10 stale
    alert_rule_test:
      - {alertname: HoldkeeperNeedsPerson, eval_time: 25m}
      - alertname: HoldkeeperNeedsPerson
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, kind: NodeUpdateGroup, name: db}
            exp_annotations:
              summary: NodeUpdateGroup db needs a person.
              runbook: docs/runbooks.md#holdkeeperneedsperson
              runbook_url: docs/runbooks.md#holdkeeperneedsperson
      - alertname: HoldkeeperNodeDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, name: a}
            exp_annotations:
              summary: Node a is NotReady, and its volumes wait for a person to fence it.
              runbook: docs/runbooks.md#holdkeepernodedown
              runbook_url: docs/runbooks.md#holdkeepernodedown

  - name: a backup is too old only if the run of the second slot brings no new one
    interval: 1m
    input_series:
      - series: holdkeeper_backup_too_old_timestamp_seconds{kind="BackupSchedule", namespace="shop", name="stuck"}
        values: 300x45
      - series: holdkeeper_backup_too_old_timestamp_seconds{kind="BackupSchedule", namespace="shop", name="slow"}
        values: 300x20 90000x25
    alert_rule_test:
      - {alertname: HoldkeeperBackupTooOld, eval_time: 30m}
      - alertname: HoldkeeperBackupTooOld
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, kind: BackupSchedule, namespace: shop, name: stuck}
            exp_annotations:
              summary: BackupSchedule shop/stuck has no good backup of its last two slots.
              runbook: docs/runbooks.md#holdkeeperbackuptooold
              runbook_url: docs/runbooks.md#holdkeeperbackuptooold
