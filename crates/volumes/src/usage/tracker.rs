//! The claims that are sampled, with their histories and verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::k8s::{Claim, Pod, PodPhase};
use holdkeeper_api::volumes::AutoGrow;
use holdkeeper_api::{Key, Text, View};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::history::History;
use super::sample::Reading;
use super::settings::Timing;
use super::verdict::{Assessment, Case, Verdict};

/// By the claim's name.
pub type Assessments = BTreeMap<Text, Assessment>;

/// Shared by the reconciles, the sampler and the scrapes. Only a leader's reconciles fill it.
#[derive(Default)]
pub struct Tracker {
    /// Each policy's claims, sorted by name.
    policies: Mutex<BTreeMap<Key, Vec<Tracked>>>,
    /// Signalled when a claim is first mounted.
    pub news: Notify,
}

/// A bound claim that has `autoGrow`.
pub struct Subject {
    pub claim: Arc<Claim>,
    pub rule: AutoGrow,
    /// The pods that mount it. Each is bound to a node.
    pub pods: Arc<[Arc<Pod>]>,
}

struct Tracked {
    subject: Subject,
    history: History,
    verdict: Verdict,
    /// How many readings were missing. `None` until it is first asked about.
    misses: Option<u32>,
}

/// A claim to ask a source about.
pub struct Question {
    pub policy: Key,
    pub claim: Arc<Claim>,
    pub pods: Arc<[Arc<Pod>]>,
    /// Changes when an answer is missing, so that another node can be tried.
    pub attempt: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    All,
    /// Only the claims that have never been asked about.
    New,
}

impl Tracker {
    /// Replaces a policy's claims, which are sorted by name, and assesses them.
    pub fn track(
        &self,
        policy: &Key,
        subjects: Vec<Subject>,
        timing: &Timing,
        now: Timestamp,
    ) -> Assessments {
        let mut policies = self.policies.lock();
        let old = policies.remove(policy).unwrap_or_default().into_iter();
        let mut old: BTreeMap<_, _> = old
            .map(|it| (it.subject.claim.key().name.clone(), it))
            .collect();
        let mut claims = Vec::with_capacity(subjects.len());
        for subject in subjects {
            let known = old.remove(subject.claim.name());
            let known = known.filter(|it| it.subject.claim.meta.uid == subject.claim.meta.uid);
            let mut tracked = if let Some(known) = known {
                Tracked { subject, ..known }
            } else {
                Tracked {
                    subject,
                    history: History::default(),
                    verdict: Verdict::Pending,
                    misses: None,
                }
            };
            if tracked.is_due(Round::New) {
                self.news.notify_one();
            }
            tracked.history.follow(&tracked.subject.claim, now);
            tracked.reassess(timing, now);
            claims.push(tracked);
        }
        let assessments = assessments(&claims, timing, now);
        if !claims.is_empty() {
            policies.insert(policy.clone(), claims);
        }
        assessments
    }

    pub fn forget(&self, policy: &Key) {
        self.policies.lock().remove(policy);
    }

    /// The last verdicts on a policy's claims.
    pub fn assessments(&self, policy: &Key, timing: &Timing, now: Timestamp) -> Assessments {
        let policies = self.policies.lock();
        assessments(policies.get(policy).map_or(&[], Vec::as_slice), timing, now)
    }

    /// Derives a value from each of a policy's claims.
    pub fn map<T>(
        &self,
        policy: &Key,
        timing: &Timing,
        now: Timestamp,
        derive: impl Fn(Case<'_>) -> Option<T>,
    ) -> Vec<T> {
        let policies = self.policies.lock();
        let claims = policies.get(policy).into_iter().flatten();
        claims
            .filter_map(|it| derive(it.case(timing, now)))
            .collect()
    }

    pub fn policies(&self) -> Vec<Key> {
        self.policies.lock().keys().cloned().collect()
    }

    /// The claims to ask about, by namespace.
    pub fn questions(&self, round: Round) -> Vec<Question> {
        let mut questions = Vec::new();
        for (policy, claims) in &mut *self.policies.lock() {
            let due = claims.iter_mut().filter(|it| it.is_due(round));
            questions.extend(due.map(|tracked| Question {
                policy: policy.clone(),
                claim: tracked.subject.claim.clone(),
                pods: tracked.subject.pods.clone(),
                attempt: *tracked.misses.get_or_insert(0),
            }));
        }
        questions
    }

    /// Stores a reading. Returns whether the verdict has changed.
    pub fn answer(
        &self,
        question: &Question,
        reading: Reading,
        timing: &Timing,
        now: Timestamp,
    ) -> bool {
        let mut policies = self.policies.lock();
        let tracked = policies.get_mut(&question.policy).and_then(|claims| {
            let name = question.claim.name();
            let index = claims.binary_search_by(|it| it.subject.claim.name().cmp(name));
            claims.get_mut(index.ok()?)
        });
        let Some(tracked) =
            tracked.filter(|it| it.subject.claim.meta.uid == question.claim.meta.uid)
        else {
            return false;
        };
        let is_missing = matches!(reading, Reading::Missing(_));
        if is_missing {
            tracked.misses = Some(question.attempt.wrapping_add(1));
        }
        // A pod that is starting may not have mounted the claim yet.
        let is_starting = tracked.subject.pods.iter().all(|pod| {
            pod.phase == PodPhase::Pending && now < timing.max_age.after(pod.meta.created.time())
        });
        // Each round asks another node of a shared claim, and each cause names its node.
        let is_repeated = tracked.subject.pods.len() > 1 && tracked.history.problem().is_some();
        if !(is_missing && (is_starting || is_repeated)) {
            tracked
                .history
                .add(reading, &tracked.subject.claim, timing, now);
        }
        tracked.reassess(timing, now)
    }
}

fn assessments(claims: &[Tracked], timing: &Timing, now: Timestamp) -> Assessments {
    let entry = |tracked: &Tracked| {
        let [latest, _] = tracked.case(timing, now).samples();
        let assessment = Assessment {
            verdict: tracked.verdict.clone(),
            figures: latest.map(|sample| sample.figures),
        };
        (tracked.subject.claim.key().name.clone(), assessment)
    };
    claims.iter().map(entry).collect()
}

impl Tracked {
    fn is_due(&self, round: Round) -> bool {
        !self.subject.pods.is_empty() && (round == Round::All || self.misses.is_none())
    }

    fn case<'a>(&'a self, timing: &'a Timing, now: Timestamp) -> Case<'a> {
        Case {
            claim: &self.subject.claim,
            rule: &self.subject.rule,
            history: &self.history,
            timing,
            now,
        }
    }

    fn reassess(&mut self, timing: &Timing, now: Timestamp) -> bool {
        let verdict = self.case(timing, now).verdict(&self.verdict);
        std::mem::replace(&mut self.verdict, verdict) != self.verdict
    }
}
