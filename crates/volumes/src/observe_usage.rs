//! Tells the tracker which claims a policy has, and adds its verdicts to what was observed.

use holdkeeper_api::Key;
use holdkeeper_runtime::Observer;
use jiff::Timestamp;

use crate::observed::Observed;
use crate::plan::{PlanInput, sampled_claims};
use crate::usage::settings::Settings;
use crate::usage::tracker::{Subject, Tracker};

pub fn add_usage(result: &mut Observed, key: &Key, tracker: &Tracker, observer: &Observer<'_>) {
    let (policy, objects) = match &mut result.policy {
        Some((policy, Ok(objects)))
            if policy.spec.has_auto_grow() && !policy.meta.is_terminating() =>
        {
            (&*policy, objects)
        }
        _ => return tracker.forget(key),
    };
    let timing = match Settings::read(observer.flags, observer.live.own_namespace()) {
        Ok(settings) => settings.timing,
        Err(wait) => {
            objects.usage = Some(Err(wait));
            return tracker.forget(key);
        }
    };
    // The histories must outlast the moment of a re-creation in which there is no StatefulSet.
    if objects.set.is_none() && !result.recreations.is_empty() {
        return;
    }
    let (flags, now) = (observer.flags, Timestamp::now());
    let input = PlanInput {
        policy,
        objects,
        flags,
        now,
    };
    let subjects = sampled_claims(input).map(|(candidate, rule)| {
        let pods = candidate.pods.iter().filter(|pod| pod.node.is_some());
        Subject {
            claim: candidate.claim.clone(),
            rule,
            pods: pods.cloned().collect(),
        }
    });
    let assessments = tracker.track(key, subjects.collect(), &timing, now);
    objects.usage = Some(Ok(assessments));
}
