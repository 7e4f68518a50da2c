//! Finds a Node by the ID that its FleetLock client sends.

use ring::hmac;

use crate::k8s::Node;
use crate::{Index, Key};

/// Zincati's application ID, from which systemd derives its ID for a machine.
const ZINCATI: u128 = 0xde35_106b_6ec2_4688_b63a_fdda_a156_679b;

/// The nodes whose Zincati has this ID by default.
pub const BY_ID: Index<Node> = Index {
    name: "zincati-id",
    keys: |node| Vec::from_iter(zincati_id(&node.machine_id).map(Key::cluster)),
};

/// The ID that Zincati sends from the machine with this `/etc/machine-id`.
fn zincati_id(machine_id: &str) -> Option<String> {
    let machine = u128::from_str_radix(machine_id, 16).ok()?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, &machine.to_be_bytes());
    let mut id = *hmac::sign(&key, &ZINCATI.to_be_bytes())
        .as_ref()
        .first_chunk::<16>()?;
    // The version and the variant of a random UUID.
    id[6] = id[6] & 0x0f | 0x40;
    id[8] = id[8] & 0x3f | 0x80;
    Some(format!("{:032x}", u128::from_be_bytes(id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_derived_as_zincati_does() {
        assert_eq!(
            zincati_id("1c09ca98649c4c7abc779cd04c96812e").unwrap(),
            "978a225b3d7b40e9acd7ce9b62f68444"
        );
        assert_eq!(zincati_id(""), None);
    }
}
