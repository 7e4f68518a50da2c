//! Asks the source about every tracked claim once in each interval, outside any reconcile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use holdkeeper_api::{Key, Text};
use holdkeeper_runtime::{Cache, Reader, Trigger};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::kubelet::Kubelets;
use super::prometheus::VolumeSeries;
use super::sample::Reading;
use super::settings::{Settings, Source, Timing};
use super::tracker::{Question, Round, Tracker};

/// How many requests run at once. Those that failed last time have slots of their own, so that
/// nodes that hang do not delay the others.
const HEALTHY_AT_ONCE: usize = 6;
const FAILING_AT_ONCE: usize = 4;
/// How long new claims are gathered before their first sample.
const GATHER_NEW: Duration = Duration::from_secs(1);

enum Client {
    Kubelets(Kubelets),
    Prometheus(VolumeSeries),
}

struct Sampler {
    client: Client,
    tracker: Arc<Tracker>,
    trigger: Trigger<Key>,
    timing: Timing,
}

/// Runs until it is dropped.
pub async fn run(
    settings: Settings,
    tracker: Arc<Tracker>,
    reader: Reader,
    cache: Cache,
    trigger: Trigger<Key>,
) {
    let Settings { source, timing } = settings;
    let client = match source {
        Source::Kubelet { insecure_tls } => {
            Client::Kubelets(Kubelets::new(reader, cache, insecure_tls, timing))
        }
        Source::Prometheus { url, matchers } => {
            Client::Prometheus(VolumeSeries::new(reader, cache, url, matchers, timing))
        }
    };
    let sampler = Sampler {
        client,
        tracker,
        trigger,
        timing,
    };
    sampler.run().await;
}

impl Sampler {
    async fn run(&self) {
        let slots = [HEALTHY_AT_ONCE, FAILING_AT_ONCE].map(Semaphore::new);
        let (mut running, mut failing) = (BTreeSet::new(), BTreeSet::new());
        let mut requests = FuturesUnordered::new();
        let mut ticks = interval(self.timing.interval.0);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let gather_new = || async {
            self.tracker.news.notified().await;
            sleep(GATHER_NEW).await;
        };
        let mut new_claims = Box::pin(gather_new());
        loop {
            let round = tokio::select! {
                _ = ticks.tick() => Round::All,
                () = &mut new_claims => {
                    new_claims.set(gather_new());
                    Round::New
                }
                Some((name, succeeded)) = requests.next() => {
                    running.remove(&name);
                    if succeeded {
                        failing.remove(&name);
                    } else {
                        failing.insert(name);
                    }
                    continue;
                }
            };
            let batches = self.batches(round);
            if round == Round::All {
                failing.retain(|name| batches.contains_key(name));
            }
            for (name, questions) in batches {
                if running.insert(name.clone()) {
                    let slots = &slots[usize::from(failing.contains(&name))];
                    requests.push(async move {
                        let _slot = slots.acquire().await;
                        // Boxed, so that a batch that waits for its slot takes little memory.
                        let succeeded = Box::pin(self.ask(&name, &questions)).await;
                        (name, succeeded)
                    });
                }
            }
        }
    }

    /// The claims of each request, by the node or else by the first claim.
    fn batches(&self, round: Round) -> BTreeMap<Text, Vec<Question>> {
        let questions = self.tracker.questions(round);
        match &self.client {
            Client::Kubelets(kubelets) => kubelets.batches(questions),
            Client::Prometheus(_) => VolumeSeries::batches(questions),
        }
    }

    async fn ask(&self, name: &Text, questions: &[Question]) -> bool {
        let readings = match &self.client {
            Client::Kubelets(kubelets) => kubelets.read(name, questions).await,
            Client::Prometheus(series) => series.read(questions).await,
        };
        let succeeded = readings.is_ok();
        let readings =
            readings.unwrap_or_else(|cause| vec![Reading::Missing(cause.into()); questions.len()]);
        for (question, reading) in questions.iter().zip(readings) {
            if self
                .tracker
                .answer(question, reading, &self.timing, Timestamp::now())
            {
                self.trigger.enqueue(question.policy.clone());
            }
        }
        succeeded
    }
}
