//! The requester's side of the handshake, which the agent, `maintain` and FleetLock share.
//!
//! It writes only `requested`, `done`, `failed` and `futile-reboots`, on condition of the Node that
//! it has read.

use anyhow::Context as _;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::Progress;
use holdkeeper_api::updates::handshake::{DONE, FAILED, FUTILE_REBOOTS, Handshake, REQUESTED};
use holdkeeper_api::{Key, View};
use holdkeeper_runtime::{Client, Error, Write};

use crate::step::NodePatch;

/// The state of the handshake's annotations on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandshakeState<'a> {
    /// Anyone may ask.
    Free,
    Requested(&'a str),
    Granted(&'a str),
    /// An update is over, and Holdkeeper has yet to remove its annotations.
    Closing,
}

impl<'a> HandshakeState<'a> {
    pub fn of(node: &'a Node) -> Self {
        let Handshake {
            requested,
            granted,
            done,
            ..
        } = Handshake::of(node);
        match requested {
            // Withdrawn after the grant. A new token now would hide the withdrawal from the controller.
            None if granted.is_some() && Progress::granted_since(node).is_some() => Self::Closing,
            None => Self::Free,
            Some(_) if done == requested => Self::Closing,
            Some(token) if granted == requested => Self::Granted(token),
            Some(token) => Self::Requested(token),
        }
    }
}

/// A token that no earlier request had, so that no earlier approval applies to it.
pub fn new_token(prefix: &str) -> String {
    format!("{prefix}{:012x}", fastrand::u64(..1 << 48))
}

/// Reads the Node live. Fails if it does not exist.
pub async fn read_node(client: &Client, name: &str) -> anyhow::Result<Node> {
    let node = client.get(&Key::cluster(name)).await?;
    node.with_context(|| format!("there is no Node {name:?}; see `kubectl get nodes`"))
}

pub async fn request(client: &Client, node: &Node, token: &str) -> Result<(), Error> {
    write(client, node, &NodePatch::default().set(REQUESTED, token)).await
}

pub async fn withdraw(client: &Client, node: &Node) -> Result<(), Error> {
    write(client, node, &NodePatch::default().remove([REQUESTED])).await
}

pub async fn report_done(client: &Client, node: &Node, token: &str) -> Result<(), Error> {
    write(client, node, &NodePatch::default().set(DONE, token)).await
}

pub async fn report_failed(client: &Client, node: &Node, token: &str) -> Result<(), Error> {
    write(client, node, &NodePatch::default().set(FAILED, token)).await
}

/// Reports done, with how many reboots in a row have not cleared the sentinel.
pub async fn report_reboot(
    client: &Client,
    node: &Node,
    token: &str,
    futile: u32,
) -> Result<(), Error> {
    let edit = NodePatch::default().set(DONE, token);
    let edit = match futile {
        0 => edit.remove([FUTILE_REBOOTS]),
        _ => edit.set(FUTILE_REBOOTS, futile.to_string()),
    };
    write(client, node, &edit).await
}

pub async fn clear_futile_reboots(client: &Client, node: &Node) -> Result<(), Error> {
    write(client, node, &NodePatch::default().remove([FUTILE_REBOOTS])).await
}

async fn write(client: &Client, node: &Node, edit: &NodePatch) -> Result<(), Error> {
    let patch = Write::patch(node.target(), edit.patch()).managed_by("holdkeeper-requester");
    client.write(patch).await.map(drop)
}
