//! Whether the snapshot controller has a class and a driver for each claim.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::{Output, VolumeGroupSnapshotClass, VolumeSnapshotClass};
use holdkeeper_api::k8s::{Claim, Volume};
use holdkeeper_api::{Key, Text, View, Wait};
use holdkeeper_runtime::{Cache, readable};

use crate::reasons;

/// The driver of the class that `output` names, if it names one.
pub fn class_driver(output: Output<'_>, cache: &Cache) -> Result<Option<Text>, Wait> {
    fn class<T: View>(name: &str, cache: &Cache) -> Result<Arc<T>, Wait> {
        let key = Key::cluster(name);
        cache.get(&key)?.ok_or_else(|| {
            let message = format!("the {} {name:?} does not exist", T::KIND.name);
            reasons::CLASS_MISSING.wait(T::KIND.object(&key), message)
        })
    }
    Ok(match (output, output.class()) {
        (Output::Snapshots(_), Some(name)) => {
            Some(class::<VolumeSnapshotClass>(name, cache)?.driver().clone())
        }
        (Output::Group(_), Some(name)) => Some(
            class::<VolumeGroupSnapshotClass>(name, cache)?
                .driver()
                .clone(),
        ),
        _ => None,
    })
}

/// The selected claims that cannot be snapshotted, each with the cause. A claim whose volume is not
/// in the cache is assumed to be supported.
pub fn unsupported(
    output: Output<'_>,
    claims: &[Arc<Claim>],
    cache: &Cache,
) -> BTreeMap<Text, String> {
    let (mut causes, mut drivers) = (BTreeMap::new(), BTreeMap::<Text, Text>::new());
    let selection = output.claims();
    for claim in claims {
        if selection.is_some_and(|selection| selection.selects(claim))
            && let Some(name) = &claim.volume
            && let Ok(Some(volume)) = cache.get::<Volume>(&Key::cluster(name.clone()))
        {
            if let Some(csi) = &volume.csi {
                drivers.insert(claim.name().into(), Text::new(&*csi.id.driver));
            } else {
                let cause = format!("no CSI driver serves its volume {name}");
                causes.insert(claim.name().into(), cause);
            }
        }
    }

    let class_driver = class_driver(output, cache).ok().flatten();
    let classes = readable(cache.all::<VolumeSnapshotClass>());
    let has_default = |driver: &Text| {
        let of_driver = classes.iter().filter(|class| class.driver() == driver);
        of_driver.filter(|class| class.is_default()).count() == 1
    };
    // If no driver has a default class, no claim is excluded, and the run waits for a class.
    let any_has_default = drivers.values().any(has_default);
    let first = drivers.values().next();
    for (claim, driver) in &drivers {
        let cause = match (output, &class_driver, first) {
            (_, Some(other), _) if other != driver => {
                format!("the class is for the driver {other}, and its volume is of {driver}")
            }
            (Output::Group(_), None, Some(other)) if other != driver => {
                format!("its volume is of the driver {driver}, and another of {other}")
            }
            (Output::Snapshots(_), None, _) if any_has_default && !has_default(driver) => {
                format!("its driver {driver} has no single default VolumeSnapshotClass")
            }
            _ => continue,
        };
        causes.insert(claim.clone(), cause);
    }
    causes
}
