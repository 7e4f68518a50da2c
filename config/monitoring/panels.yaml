# The dashboard's rows, from which `make generate` writes dashboard.json.
- title: Process
  panels:
    - title: Leader
      query: max by (instance) (leader_election_master_status{job="$job"})
      legend: "{{instance}}"
    - title: What needs a person
      shape: table
      query: max by (kind, namespace, name, reason) (holdkeeper_waits{job="$job", severity=~"Blocked|Warning"})
    - title: Time since each kind was heard of
      query: max by (kind) (time() - holdkeeper_cache_last_contact_timestamp_seconds{job="$job"})
      legend: "{{kind}}"
      unit: s
    - title: Memory
      query: max by (instance) (process_resident_memory_bytes{job="$job"})
      legend: "{{instance}}"
      unit: bytes
    - title: Steps
      query: sum by (controller, result) (rate(holdkeeper_steps_total{job="$job"}[$__rate_interval]))
      legend: "{{controller}} {{result}}"
      unit: ops
    - title: Reconcile time, 99th percentile
      query: histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{job="$job"}[$__rate_interval])))
      legend: "{{controller}}"
      unit: s
    - title: Queue depth
      query: sum by (name) (workqueue_depth{job="$job"})
      legend: "{{name}}"
    - title: API requests
      query: sum by (code) (rate(rest_client_requests_total{job="$job"}[$__rate_interval]))
      legend: "{{code}}"
      unit: reqps

- title: Volumes
  panels:
    - title: Claims by state
      query: count by (state) (max by (namespace, claim, state) (holdkeeper_volume_claim_state{job="$job"}))
      legend: "{{state}}"
    - title: Claims that are not in sync
      shape: table
      query: max by (namespace, policy, claim, state) (holdkeeper_volume_claim_state{job="$job", state!~"InSync|Larger"})
    - title: The fullest claims
      query: topk(20, max by (namespace, claim, resource) (holdkeeper_volume_used_ratio{job="$job"}))
      legend: "{{namespace}}/{{claim}} {{resource}}"
      unit: percentunit
    - title: Time until full
      query: bottomk(20, min by (namespace, claim) (holdkeeper_volume_full_in_seconds{job="$job"}))
      legend: "{{namespace}}/{{claim}}"
      unit: s
    - title: Time until full at maxSize
      query: bottomk(20, min by (namespace, claim) (holdkeeper_volume_max_size_in_seconds{job="$job"}))
      legend: "{{namespace}}/{{claim}}"
      unit: s
    - title: Each claim's maxSize
      shape: table
      query: max by (namespace, policy, claim) (holdkeeper_volume_max_size_bytes{job="$job"})
      unit: bytes

- title: Fencing
  panels:
    - title: Fences by phase
      query: max by (phase) (holdkeeper_fencing_fences{job="$job"})
      legend: "{{phase}}"
    - title: Asked for and not fenced
      shape: table
      query: max by (node, name, reason) (holdkeeper_fencing_not_fenced{job="$job"})
    - title: Nodes that could not be fenced
      shape: table
      query: max by (node, reason) (holdkeeper_fencing_node_unfenceable{job="$job"})
    - title: BMCs that fail their check
      shape: table
      query: min by (node) (holdkeeper_fencing_power_ready{job="$job"}) == 0

- title: Backups
  panels:
    - title: Age of the last good run
      query: time() - max by (namespace, name) (holdkeeper_backup_last_success_timestamp_seconds{job="$job"})
      legend: "{{namespace}}/{{name}}"
      unit: s
    - title: Overdue by
      query: max by (namespace, name) (holdkeeper_backup_overdue_seconds{job="$job"})
      legend: "{{namespace}}/{{name}}"
      unit: s
    - title: Schedules whose last run failed
      shape: table
      query: max by (kind, namespace, name) (holdkeeper_backup_last_run_succeeded{job="$job"}) == 0
    - title: Good backups of the least covered claim
      query: min by (namespace, name) (holdkeeper_backup_good_backups{job="$job"})
      legend: "{{namespace}}/{{name}}"
    - title: Claims by coverage
      query: sum by (coverage) (max by (namespace, coverage) (holdkeeper_backup_claims{job="$job"}))
      legend: "{{coverage}}"
    - title: Claims without a recent backup
      shape: table
      query: max by (namespace, coverage) (holdkeeper_backup_claims{job="$job", coverage!~"Exempt|Protected|Assumed"})
    - title: Duration of the last hold
      query: max by (namespace, name) (holdkeeper_backup_hold_seconds{job="$job"})
      legend: "{{namespace}}/{{name}}"
      unit: s
    - title: Time since a drill last passed
      query: time() - max by (namespace, name) (holdkeeper_backup_last_verified_timestamp_seconds{job="$job"})
      legend: "{{namespace}}/{{name}}"
      unit: s
    - title: Duration of the last drill
      query: max by (namespace, name) (holdkeeper_backup_last_verification_seconds{job="$job"})
      legend: "{{namespace}}/{{name}}"
      unit: s

- title: Updates
  panels:
    - title: Nodes waiting for a slot
      query: max by (group) (holdkeeper_update_group_nodes{job="$job", state="waiting"})
      legend: "{{group}}"
    - title: Budget in use
      query: max by (group) (holdkeeper_update_group_nodes{job="$job", state="unavailable"}) / max by (group) (holdkeeper_update_group_max_unavailable{job="$job"})
      legend: "{{group}}"
      unit: percentunit
    - title: Open gates
      query: max by (group, gate) (holdkeeper_update_gate_open{job="$job"})
      legend: "{{group}}/{{gate}}"
    - title: Halted groups
      query: max by (group) (holdkeeper_update_group_halted{job="$job"})
      legend: "{{group}}"
    - title: Time in the present phase
      shape: table
      query: max by (node, phase) (time() - holdkeeper_update_phase_start_timestamp_seconds{job="$job"})
      unit: s
