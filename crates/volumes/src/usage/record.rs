//! The annotation `volumes.holdkeeper.dev/grown`. It is written in the same patch as the size, so
//! that no crash and no new leader can grow a claim twice for the same samples.

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{AutoGrow, GrowthCause, Request, UnknownFormat, VersionedAnnotation};
use holdkeeper_api::{Quantity, TimeSpan};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sample::{Figures, bytes_of};

const DAY: TimeSpan = TimeSpan::from_secs(24 * 3600);
/// The largest `maxPerDay`.
const MAX_TIMES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grown {
    /// The last time that Holdkeeper raised the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Resize>,
    /// When Holdkeeper changed the claim's spec, in the day up to the last time; oldest first.
    #[serde(default)]
    pub times: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    pub from: Quantity,
    pub target: Quantity,
    pub at: Timestamp,
    /// `None` if a person asked for the size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<GrowthCause>,
    /// The file system before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Figures>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backup_skipped: bool,
}

impl VersionedAnnotation for Grown {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/grown";
}

impl Grown {
    /// A claim's record. Its times include a change from before the claim had `autoGrow`.
    pub fn of(claim: &Claim) -> Result<Self, UnknownFormat> {
        let mut grown = Self::read(&claim.meta)?.unwrap_or_default();
        let request = Request::read(&claim.meta)?;
        let unlisted = request.filter(|request| !grown.times.contains(&request.at));
        grown.times.extend(unlisted.map(|request| request.at));
        grown.times.sort();
        Ok(grown)
    }

    /// The last resize, if `autoGrow` asked for it.
    pub fn growth(&self) -> Option<&Resize> {
        self.last.as_ref().filter(|last| last.cause.is_some())
    }

    /// The size that `autoGrow` chose. A tenant can edit the annotation, hence the caps.
    pub fn target(&self, claim: &Claim, rule: &AutoGrow) -> Option<Quantity> {
        Some(
            self.growth()?
                .target
                .min(claim.requested)
                .min(rule.max_size),
        )
    }

    /// When the claim may next be changed, if that is not now.
    pub fn rationed_until(&self, rule: &AutoGrow, now: Timestamp) -> Option<Timestamp> {
        let oldest = self.times.len().checked_sub(rule.max_per_day.into())?;
        Some(DAY.after(*self.times.get(oldest)?)).filter(|until| *until > now)
    }

    pub fn add_time(&mut self, now: Timestamp) {
        self.times.retain(|at| DAY.after(*at) > now);
        self.times.push(now);
        self.times
            .drain(..self.times.len().saturating_sub(MAX_TIMES));
    }
}

impl Resize {
    /// Whether the usable bytes have risen by half of it. The capacity alone can run ahead.
    pub fn is_shown_by(&self, figures: &Figures) -> bool {
        /// A file system may make no use of less, and waiting for that would stop all further growth.
        const LEAST_VISIBLE_GROWTH: u64 = 64 << 20;
        let added = bytes_of(self.target - self.from);
        let before = self.sample.map_or(bytes_of(self.from), |it| it.usable());
        added < LEAST_VISIBLE_GROWTH || figures.usable() >= before.saturating_add(added / 2)
    }
}
