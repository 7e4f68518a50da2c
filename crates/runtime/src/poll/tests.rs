use std::sync::atomic::{AtomicU64, Ordering};

use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Key, Reason, View};
use tokio::sync::mpsc;

use super::*;

/// Returns how often it has been polled. From the second poll on, it does what its target says.
#[derive(Default)]
struct Counter(AtomicU64);

fn wait(message: &str) -> Wait {
    Reason::RETRYING.wait(Node::KIND.object(&Key::cluster("a")), message)
}

impl PollSource for Counter {
    const CONCURRENCY: usize = 2;

    type Target = &'static str;
    type Value = u64;

    async fn poll(&self, target: &&'static str) -> Result<u64, Wait> {
        let count = self.0.fetch_add(1, Ordering::Relaxed) + 1;
        match *target {
            _ if count == 1 => Ok(count),
            "fail" => Err(wait("failed")),
            "panic" => panic!("boom"),
            _ if target.starts_with("hang") => std::future::pending().await,
            _ => Ok(count),
        }
    }

    fn no_value(&self, _: &&'static str) -> Wait {
        wait("no value")
    }
}

struct Fixture {
    poller: Poller<Counter, char>,
    queued: mpsc::UnboundedReceiver<BTreeSet<char>>,
}

impl Fixture {
    fn new() -> Self {
        let (poller, (sender, queued)) =
            (Poller::new(Counter::default()), mpsc::unbounded_channel());
        poller.connect(move |keys| drop(sender.send(keys)));
        Self { poller, queued }
    }

    fn get(&self, target: &'static str, key: char) -> Result<u64, String> {
        let timing = PollTiming::new(Duration::from_secs(10), Duration::from_secs(25));
        let result = self.poller.get(&target, timing, key);
        result.map(|it| it.value).map_err(|it| it.message.clone())
    }

    /// Asks as a reconcile does: once, and again each time that its key is queued.
    async fn results(&mut self, target: &'static str, count: usize) -> Vec<Result<u64, String>> {
        let mut results = vec![self.get(target, 'k')];
        while results.len() < count {
            self.queued.recv().await.unwrap();
            results.push(self.get(target, 'k'));
        }
        results
    }

    fn polls(&self) -> u64 {
        self.poller.0.source.0.load(Ordering::Relaxed)
    }
}

fn no_value() -> Result<u64, String> {
    Err("no value".to_owned())
}

#[tokio::test(start_paused = true)]
async fn keys_share_one_poll_an_interval_and_are_queued_after_it() {
    let (mut fixture, start) = (Fixture::new(), Instant::now());
    assert_eq!(fixture.get("good", 'a'), no_value());
    assert_eq!(fixture.get("good", 'b'), no_value());
    assert_eq!(fixture.queued.recv().await, Some(['a', 'b'].into()));
    assert_eq!(fixture.results("good", 3).await, [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(start.elapsed().as_secs(), 20);
}

#[tokio::test(start_paused = true)]
async fn an_old_value_becomes_a_wait() {
    let failed = Err("failed".to_owned());
    let results = Fixture::new().results("fail", 5).await;
    assert_eq!(results, [no_value(), Ok(1), Ok(1), Ok(1), failed]);
    let results = Fixture::new().results("panic", 5).await;
    assert_eq!(results, [no_value(), Ok(1), Ok(1), Ok(1), no_value()]);
    let results = Fixture::new().results("hang", 3).await;
    assert_eq!(results, [no_value(), Ok(1), no_value()]);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_nobody_asks_for_is_not_polled_and_is_forgotten() {
    let fixture = Fixture::new();
    assert_eq!(fixture.get("good", 'a'), no_value());
    sleep(Duration::from_hours(1)).await;
    assert_eq!(fixture.polls(), 1);
    assert!(fixture.poller.0.targets.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_so_many_targets_are_polled_at_once() {
    let fixture = Fixture::new();
    for target in ["first", "hang 1", "hang 2", "hang 3"] {
        assert_eq!(fixture.get(target, 'a'), no_value());
    }
    sleep(Duration::from_secs(1)).await;
    assert_eq!(fixture.polls(), 3);
}
