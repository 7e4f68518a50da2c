//! A primary, `db-0`, and its streaming standby, `db-1`. Nothing promotes the standby.

use holdkeeper_e2e::lab::{Database, Lab, postgres};
use holdkeeper_e2e::{Object, Value, eventually_within, fixtures, json};

use crate::support::{STEP, freezer};

pub const PRIMARY: &str = "db-0";
pub const STANDBY: &str = "db-1";

/// The standby starts from a copy of the primary. The image's own script does the rest.
const START: &str = r#"set -eu
if [ "$POD" != db-0 ] && [ ! -d /data/pg ]; then
  until rm -rf /data/new && pg_basebackup --pgdata=/data/new --write-recovery-conf --checkpoint=fast \
    --no-sync --no-manifest --dbname="host=$PRIMARY user=postgres sslmode=disable gssencmode=disable"
  do sleep 3; done
  sync --file-system /data
  mv /data/new /data/pg
  sync --file-system /data
fi
exec /postgres.sh"#;

/// Creates the StatefulSet `db`, a PodDisruptionBudget, and the Service by which the standby finds
/// the primary.
pub fn add(lab: &Lab) {
    let service = lab.apply(json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "db-primary"},
        "spec": {"selector": {"statefulset.kubernetes.io/pod-name": PRIMARY}, "ports": [{"port": 5432}]},
    }));
    lab.apply(stateful_set(service.text("/spec/clusterIP")));
    lab.apply(fixtures::disruption_budget("db", 1));
}

/// The lab has no DNS, so the Service is given by its address.
fn stateful_set(primary_address: &str) -> Value {
    let set = postgres("db", 2, fixtures::CLASS);
    let container = &set["spec"]["template"]["spec"]["containers"][0];
    let server = container.with(json!({
        "command": ["/bin/sh", "-c", START],
        "env": [
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "PRIMARY", "value": primary_address},
        ],
    }));
    let hooks = json!({
        "hooks.holdkeeper.dev/container": "freeze",
        "hooks.holdkeeper.dev/before": r#"["fsfreeze", "-f", "/data"]"#,
        "hooks.holdkeeper.dev/after": r#"["fsfreeze", "-u", "/data"]"#,
    });
    // Only preferred, since both must fit on one node while the other is away.
    let apart = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
        "weight": 100,
        "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}},
    }]}});
    set.with(json!({"spec": {"template": {
        "metadata": {"annotations": hooks},
        "spec": {"affinity": apart, "containers": [server, freezer(container)]},
    }}}))
}

/// A schedule's `hooks`. Both replicas are frozen before either snapshot is cut. Otherwise the
/// standby's could have log that the primary's lacks, and after a restore it could not follow.
pub fn hooks() -> Value {
    json!({"run": "Required", "scope": "Run", "maxHold": "30s"})
}

/// Lets the standby connect. The primary keeps enough log for one that was away or was restored.
pub fn allow_standby(primary: &Database) {
    for statement in [
        "ALTER SYSTEM SET wal_keep_size = '256MB'",
        "COPY (SELECT 'host replication all all trust') TO PROGRAM 'cat >>pg_hba.conf'",
        "SELECT pg_reload_conf()",
    ] {
        eventually_within(STEP, statement, || primary.try_query(statement));
    }
}

/// Waits until the standby has replayed all that the primary has written by now.
pub fn wait_caught_up(primary: &Database, standby: &Database) {
    let rows = eventually_within(STEP, "the primary answers", || {
        primary.try_query("SELECT pg_current_wal_flush_lsn()::text")
    });
    let position: String = rows[0].get(0);
    let query =
        format!("SELECT 1 WHERE pg_is_in_recovery() AND pg_last_wal_replay_lsn() >= '{position}'");
    eventually_within(STEP, "the standby has caught up", || {
        let mut rows = standby.try_query(&query).map_err(|it| it.to_string())?;
        rows.pop()
            .ok_or_else(|| format!("it has not replayed {position}"))
    });
}
