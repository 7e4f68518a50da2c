//! Parses the output of Ceph's programs. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use holdkeeper_api::Text;
use holdkeeper_api::fencing::{Entry, parse_host};
use jiff::Timestamp;
use serde::Deserialize;

use super::edit::{BlocklistEdit, notation};

/// A Ceph cluster's blocklist and daemons.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CephState {
    pub fsid: Text,
    /// When each entry expires.
    pub blocklist: BTreeMap<Entry, Timestamp>,
    /// When each blocked network expires, by its address and prefix length.
    pub ranges: BTreeMap<(IpAddr, u32), Timestamp>,
    /// A live daemon at each address that has any.
    pub daemons: BTreeMap<IpAddr, String>,
}

impl CephState {
    /// Whether every client at `address` is blocked, by an entry or a range.
    pub fn blocks(&self, address: IpAddr) -> bool {
        let mut ranges = self.ranges.keys();
        self.blocklist.contains_key(&Entry::whole(address))
            || ranges.any(|(network, length)| contains(*network, *length, address))
    }

    /// When the range of just `address` expires, if there is one.
    pub fn host_range(&self, address: IpAddr) -> Option<Timestamp> {
        let length = if address.is_ipv4() { 32 } else { 128 };
        self.ranges.get(&(address, length)).copied()
    }

    /// The commands that remove the entry and the range of just `address`, if they outlast `until`.
    pub fn removals(&self, address: IpAddr, until: Timestamp) -> impl Iterator<Item = String> {
        let entry = Entry::whole(address);
        let expiry = self.blocklist.get(&entry).copied();
        let forms = [
            (expiry, BlocklistEdit::Remove(entry)),
            (self.host_range(address), BlocklistEdit::RemoveRange(entry)),
        ];
        let lasting = forms.into_iter().filter(move |(at, _)| *at > Some(until));
        lasting.map(|(_, edit)| format!("`ceph osd blocklist {}`", edit.command()))
    }

    /// Every entry and range that covers `address`, or a client at it.
    pub fn entries_for(&self, address: IpAddr) -> impl Iterator<Item = String> {
        let entries = self.blocklist.keys().filter(move |e| e.address == address);
        let ranges = self.ranges.keys();
        let ranges = ranges.filter(move |(network, length)| contains(*network, *length, address));
        entries
            .map(|entry| notation(*entry))
            .chain(ranges.map(|(network, length)| format!("range {network}/{length}")))
    }
}

fn contains(network: IpAddr, length: u32, address: IpAddr) -> bool {
    let common = match (network, address) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    common >= length
}

/// Reads `[type:]host:port/number`.
fn endpoint(text: &str) -> Option<(SocketAddr, u32)> {
    let (socket, number) = untyped(text).rsplit_once('/')?;
    Some((socket.parse().ok()?, number.parse().ok()?))
}

fn untyped(text: &str) -> &str {
    let mut types = ["v1:", "v2:", "any:", "cidr:"].into_iter();
    types.find_map(|t| text.strip_prefix(t)).unwrap_or(text)
}

/// Parses a client's address. Clients have port 0, and any other port is a daemon's.
fn client(text: &str) -> Option<Entry> {
    let (socket, nonce) = endpoint(text).filter(|(socket, _)| socket.port() == 0)?;
    Some(Entry {
        address: socket.ip().to_canonical(),
        nonce: (nonce != 0).then_some(nonce),
    })
}

/// The host of an address with or without its type, port and nonce.
pub(super) fn host_of(text: &str) -> Option<IpAddr> {
    let text = untyped(text).split('/').next()?;
    let socket = text.parse::<SocketAddr>().ok();
    socket.map_or_else(|| parse_host(text).ok(), |s| Some(s.ip().to_canonical()))
}

fn daemon(address: &str, name: String) -> Option<(IpAddr, String)> {
    Some((host_of(address)?, name))
}

/// `ceph osd dump`, whose form, unlike that of `osd blocklist ls`, is the same in every release.
#[derive(Deserialize)]
pub(super) struct OsdDump {
    fsid: Text,
    blocklist: BTreeMap<String, Timestamp>,
    #[serde(default)]
    range_blocklist: BTreeMap<String, Timestamp>,
    osds: Vec<Osd>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Osd {
    #[serde(rename = "osd")]
    id: u32,
    up: u8,
    public_addr: String,
    cluster_addr: String,
}

impl From<OsdDump> for CephState {
    fn from(dump: OsdDump) -> Self {
        let entries = dump.blocklist.iter();
        let ranges = dump.range_blocklist.iter().filter_map(|(text, until)| {
            let (network, length) = endpoint(text)?;
            Some(((network.ip(), length), *until))
        });
        let live = dump.osds.iter().filter(|osd| osd.up == 1);
        let daemons = live.flat_map(|osd| {
            [&osd.public_addr, &osd.cluster_addr].map(|at| daemon(at, format!("osd.{}", osd.id)))
        });
        Self {
            blocklist: entries
                .filter_map(|(text, until)| Some((client(text)?, *until)))
                .collect(),
            ranges: ranges.collect(),
            daemons: daemons.flatten().collect(),
            fsid: dump.fsid,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    addr: String,
}

/// `ceph quorum_status`.
#[derive(Deserialize)]
pub(super) struct Quorum {
    quorum_names: Vec<String>,
    monmap: MonitorMap,
}

#[derive(Deserialize)]
struct MonitorMap {
    mons: Vec<Named>,
}

impl Quorum {
    pub fn daemons(&self) -> impl Iterator<Item = (IpAddr, String)> {
        let monitors = self.monmap.mons.iter();
        let live = monitors.filter(|monitor| self.quorum_names.contains(&monitor.name));
        live.filter_map(|monitor| daemon(&monitor.addr, format!("mon.{}", monitor.name)))
    }
}

/// `ceph fs dump`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MetadataServers {
    standbys: Vec<Named>,
    filesystems: Vec<FileSystem>,
}

#[derive(Deserialize)]
struct FileSystem {
    mdsmap: ServerMap,
}

#[derive(Deserialize)]
struct ServerMap {
    info: BTreeMap<String, Named>,
}

impl MetadataServers {
    pub fn daemons(&self) -> impl Iterator<Item = (IpAddr, String)> {
        let active = self.filesystems.iter();
        let active = active.flat_map(|system| system.mdsmap.info.values());
        let servers = active.chain(&self.standbys);
        servers.filter_map(|server| daemon(&server.addr, format!("mds.{}", server.name)))
    }
}

/// `ceph mgr dump`, which gives no address for a standby.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Managers {
    available: bool,
    active_name: String,
    active_addr: String,
}

impl Managers {
    pub fn daemons(&self) -> Option<(IpAddr, String)> {
        daemon(&self.active_addr, format!("mgr.{}", self.active_name)).filter(|_| self.available)
    }
}

/// `rbd status`.
#[derive(Deserialize)]
pub(super) struct ImageStatus {
    watchers: Vec<Watcher>,
}

#[derive(Deserialize)]
struct Watcher {
    address: String,
}

impl ImageStatus {
    pub fn clients(&self) -> BTreeSet<Entry> {
        let watchers = self.watchers.iter();
        watchers.filter_map(|w| client(&w.address)).collect()
    }
}

/// An item of `session ls`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Session {
    /// Such as `client.4305 v1:10.0.0.7:0/422650892`.
    inst: String,
    client_metadata: SessionMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionMetadata {
    hostname: String,
}

impl Session {
    pub fn client_on(&self, hostnames: &BTreeSet<&str>) -> Option<Entry> {
        let is_there = hostnames.contains(self.client_metadata.hostname.as_str());
        client(self.inst.rsplit(' ').next()?).filter(|_| is_there)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_nonce_is_never_taken_for_a_prefix_length() {
        let until = "2031-01-02T03:04:05.000000+0000";
        let dump = json!({
            "fsid": "f",
            "blocklist": {"10.0.0.7:0/32": until, "[fd00::7]:0/0": until, "10.0.0.7:6800/5": until},
            "range_blocklist": {"cidr:10.0.1.0:0/24": until},
            "osds": [
                {"osd": 0, "up": 1, "public_addr": "10.0.0.1:6800/9", "cluster_addr": "[fd00::1]:6801/9"},
                {"osd": 1, "up": 0, "public_addr": "10.0.0.2:6800/9"},
            ],
        });
        let state = CephState::from(serde_json::from_value::<OsdDump>(dump).unwrap());
        let entries = |host: &str| state.entries_for(host.parse().unwrap()).collect::<Vec<_>>();
        assert_eq!(entries("10.0.0.7"), ["10.0.0.7:0/32"]);
        assert_eq!(entries("fd00::7"), ["[fd00::7]:0/0"]);
        assert_eq!(entries("10.0.1.200"), ["range 10.0.1.0/24"]);
        let whole = |host: &str| Entry::whole(host.parse().unwrap());
        assert!(!state.blocklist.contains_key(&whole("10.0.0.7")));
        assert!(state.blocklist.contains_key(&whole("fd00::7")));
        let daemons: Vec<_> = state.daemons.keys().map(IpAddr::to_string).collect();
        assert_eq!(daemons, ["10.0.0.1", "fd00::1"]);
    }

    #[test]
    fn a_session_counts_only_under_its_exact_host_name() {
        let session =
            json!({"inst": "client.4 v1:10.0.0.7:0/9", "client_metadata": {"hostname": "a-b"}});
        let session: Session = serde_json::from_value(session).unwrap();
        assert_eq!(session.client_on(&["a.b", "a"].into()), None);
        assert_eq!(session.client_on(&["a-b"].into()), client("10.0.0.7:0/9"));
    }
}
