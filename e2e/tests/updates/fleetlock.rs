//! FleetLock, with the scenario as Zincati.

use std::io::{Read, Write};
use std::net::TcpStream;

use holdkeeper_e2e::{
    Cluster, Holdkeeper, Launch, Node, Requests, Value, eventually, eventually_eq, json,
};

use crate::updates::support::{
    GROUP, complete, group, is_cordoned, pool, request, wait_closed, wait_granted,
};

/// What Zincati derives from the machine ID of [`local_node`].
const ID: &str = "978a225b3d7b40e9acd7ce9b62f68444";
const HEADER: &str = "fleet-lock-protocol: true";

/// The node `a`, which has the address that the scenario calls from.
fn local_node(cluster: &Cluster) -> Node {
    cluster.add_node_with(
        "a",
        json!({
            "metadata": {"labels": {"pool": "db"}},
            "status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "nodeInfo": {"machineID": "1c09ca98649c4c7abc779cd04c96812e"},
            },
        }),
    )
}

fn listening<'a>(cluster: &'a Cluster, rate: &str) -> Launch<'a> {
    cluster.holdkeeper().args([
        "--fleetlock-listen",
        "127.0.0.1:0",
        "--fleetlock-rate",
        rate,
    ])
}

fn params(id: &str, group: &str) -> String {
    json!({"client_params": {"id": id, "group": group}}).to_string()
}

fn connect(holdkeeper: &Holdkeeper) -> TcpStream {
    let line = holdkeeper.wait_log("serving FleetLock");
    let (_, address) = line.split_once("address=").unwrap();
    TcpStream::connect(address.trim()).unwrap()
}

/// The status, and the `kind` of an error.
fn send(holdkeeper: &Holdkeeper, start: &str, header: &str, body: &str) -> String {
    let mut stream = connect(holdkeeper);
    let length = body.len();
    let request = format!(
        "{start} HTTP/1.1\r\nHost: a\r\n{header}\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let status = response.split(' ').nth(1).unwrap();
    match response.split_once("\r\n\r\n").unwrap().1 {
        "" => status.to_owned(),
        error => {
            let error: Value = serde_json::from_str(error).unwrap();
            assert!(error["value"].is_string(), "{error}");
            format!("{status} {}", error["kind"].as_str().unwrap())
        }
    }
}

fn call(holdkeeper: &Holdkeeper, verb: &str, id: &str) -> String {
    send(
        holdkeeper,
        &format!("POST /v1/{verb}"),
        HEADER,
        &params(id, "default"),
    )
}

#[test]
fn a_standby_answers_zincati_within_the_shared_budget() {
    let cluster = Cluster::start();
    let a = local_node(&cluster);
    let [b] = pool(&cluster, ["b"]);
    cluster.apply(group(json!({})));
    let leader = cluster.start_holdkeeper();
    assert!(!leader.logs().contains("FleetLock"));
    let standby = listening(&cluster, "1000").start_standby();
    assert_eq!(call(&standby, "steady-state", ID), "200");
    request(&cluster, &b);
    wait_granted(&cluster, &b);

    assert_eq!(call(&standby, "pre-reboot", ID), "423 lock_held");
    cluster.wait_blocked(GROUP, "BudgetFull");
    assert_eq!(call(&standby, "steady-state", ID), "200");
    wait_closed(&cluster, &a);
    assert_eq!(call(&standby, "pre-reboot", ID), "423 lock_held");
    assert_eq!(call(&standby, "pre-reboot", ID), "423 lock_held");
    complete(&cluster, &b);
    eventually_eq("the lock is granted", "200", || {
        call(&standby, "pre-reboot", ID)
    });
    assert!(is_cordoned(&a.get()));
    assert_eq!(call(&standby, "pre-reboot", ID), "200");

    assert_eq!(call(&standby, "steady-state", ID), "200");
    assert!(!is_cordoned(&wait_closed(&cluster, &a)));

    // Another requester's grant is neither used nor ended.
    request(&cluster, &a);
    let granted = wait_granted(&cluster, &a);
    assert_eq!(call(&standby, "pre-reboot", ID), "423 lock_held");
    assert_eq!(call(&standby, "steady-state", ID), "200");
    assert_eq!(
        a.get()["metadata"]["annotations"],
        granted["metadata"]["annotations"]
    );
}

#[test]
fn a_bad_call_gets_the_protocols_error_and_reaches_no_node() {
    let cluster = Cluster::start();
    local_node(&cluster);
    pool(&cluster, ["b"]);
    let holdkeeper = listening(&cluster, "1000").start();
    let (lock, good) = ("POST /v1/pre-reboot", params(ID, "default"));
    for (start, header, body, expected) in [
        ("POST /v2/pre-reboot", HEADER, good.clone(), "404 not_found"),
        (
            "PUT /v1/pre-reboot",
            HEADER,
            good.clone(),
            "405 method_not_allowed",
        ),
        (lock, "fleet-lock-protocol: no", good, "400 missing_header"),
        (lock, HEADER, "{".to_owned(), "400 decode_error"),
        (lock, HEADER, params("", "default"), "400 decode_error"),
        (lock, HEADER, params(ID, "a b"), "400 decode_error"),
        (
            lock,
            HEADER,
            params(&"x".repeat(5000), "default"),
            "413 decode_error",
        ),
        (
            lock,
            HEADER,
            params("stranger", "default"),
            "403 unknown_node",
        ),
        (
            lock,
            HEADER,
            params(&ID.to_uppercase(), "default"),
            "403 unknown_node",
        ),
        // From another address than b's.
        (lock, HEADER, params("b", "default"), "403 unknown_node"),
    ] {
        assert_eq!(
            send(&holdkeeper, start, header, &body),
            expected,
            "{start} {body:.80}"
        );
    }
    assert_eq!(holdkeeper.proxy().count(Requests::to("patch", "nodes")), 0);

    let lenient = listening(&cluster, "2")
        .args(["--fleetlock-any-source"])
        .start_standby();
    assert_eq!(call(&lenient, "steady-state", "b"), "200");
    eventually("the rate is exceeded", || {
        call(&lenient, "steady-state", "b") == "429 rate_limited"
    });
}

#[test]
fn an_address_past_twice_its_rate_gets_no_answer() {
    let cluster = Cluster::start();
    let holdkeeper = listening(&cluster, "1").start();
    let is_answered = || {
        let mut stream = connect(&holdkeeper);
        let sent = stream.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        sent.and_then(|()| stream.read_exact(&mut [0])).is_ok()
    };
    assert!(is_answered());
    eventually("the listener hangs up", || !is_answered());
}

#[test]
fn a_call_may_come_from_the_nodes_own_pod_network() {
    let cluster = Cluster::start();
    for (name, cidr) in [("a", "127.0.0.0/24"), ("b", "127.0.1.0/24")] {
        cluster.add_node_with(name, json!({"spec": {"podCIDR": cidr, "podCIDRs": [cidr]}}));
    }
    let holdkeeper = listening(&cluster, "1000").start();
    assert_eq!(call(&holdkeeper, "steady-state", "a"), "200");
    assert_eq!(call(&holdkeeper, "steady-state", "b"), "403 unknown_node");
}
