//! The restores' metric, derived from their records at each scrape.

use std::collections::BTreeMap;

use holdkeeper_api::Quantity;
use holdkeeper_runtime::{Cache, Metric, Samples, readable};

use super::kept::Kept;
use super::record::Record;

pub const KEPT_BYTES: Metric<2> = Metric {
    name: "holdkeeper_restore_kept_bytes",
    help: "The size of the replaced volumes that a restore keeps for its undo. No quota counts them.",
    labels: ["namespace", "name"],
};

pub fn sample(cache: &Cache, samples: &mut Samples) {
    let records = readable(cache.all::<Record<Kept>>());
    // A deleted restore and its namesake share a series.
    let mut sizes = BTreeMap::new();
    for record in &records {
        let volumes = record.body().into_iter().flat_map(|kept| &kept.volumes);
        let size = sizes.entry(&record.restore).or_insert(Quantity::ZERO);
        *size = *size + volumes.map(|volume| volume.capacity).sum();
    }
    for (restore, size) in sizes {
        #[expect(clippy::cast_precision_loss, reason = "exact up to 8 PiB")]
        let bytes = size.bytes() as f64;
        samples.add(&KEPT_BYTES, [&restore.namespace, &restore.name], bytes);
    }
}
