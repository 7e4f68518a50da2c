use tokio::time::timeout;

use super::*;

fn queue() -> Queue<&'static str> {
    let backoff = Backoff {
        first: Duration::from_secs(4),
        max: Duration::from_secs(16),
    };
    Queue::new(backoff, 4)
}

/// `shop/1` is in the namespace `shop`, and `shop!1` is being finished there.
fn lane_of(key: &&str) -> Lane {
    match (key.split_once('/'), key.split_once('!')) {
        (Some((namespace, _)), _) => Lane::Namespace(namespace.into()),
        (_, Some((namespace, _))) => Lane::Finishing(namespace.into()),
        _ => Lane::Cluster,
    }
}

/// Adds `keys`, and returns all that the queue then hands out.
async fn started(queue: &Queue<&'static str>, keys: &[&'static str]) -> Vec<&'static str> {
    for key in keys {
        queue.add(key);
    }
    let mut started = Vec::new();
    while let Some((key, _)) = next(queue).await {
        started.push(key);
    }
    started
}

/// The next key and the seconds until it came, unless none comes within an hour.
async fn next(queue: &Queue<&'static str>) -> Option<(&'static str, u64)> {
    let start = Instant::now();
    let work = timeout(Duration::from_hours(1), queue.next(true, lane_of)).await;
    Some((work.ok()?.key, start.elapsed().as_secs()))
}

#[tokio::test(start_paused = true)]
async fn a_key_is_worked_on_once_at_a_time_and_no_change_is_lost() {
    let queue = queue();
    queue.add("a");
    queue.add("a");
    assert_eq!(next(&queue).await, Some(("a", 0)));
    queue.add("a");
    assert_eq!(next(&queue).await, None);
    queue.finish("a", Completion::Done, None);
    assert_eq!(next(&queue).await, Some(("a", 0)));
    queue.finish("a", Completion::Done, None);
    assert_eq!(next(&queue).await, None);
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_to_its_cap_and_ends_with_a_success() {
    let queue = queue();
    queue.add("a");
    next(&queue).await;
    for expected in [3..=4, 6..=8, 12..=16, 12..=16] {
        queue.finish("a", Completion::Failed, None);
        let (_, seconds) = next(&queue).await.unwrap();
        assert!(
            expected.contains(&seconds),
            "{seconds} is not in {expected:?}"
        );
    }
    queue.add("a");
    queue.finish("a", Completion::Done, None);
    next(&queue).await;
    queue.finish("a", Completion::Failed, None);
    assert!(next(&queue).await.unwrap().1 <= 4);
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_comes_on_time_even_during_backoff() {
    let queue = queue();
    queue.add("a");
    next(&queue).await;
    queue.finish(
        "a",
        Completion::Failed,
        Some(Instant::now() + Duration::from_secs(2)),
    );
    assert_eq!(next(&queue).await, Some(("a", 2)));
}

#[tokio::test(start_paused = true)]
async fn a_change_replaces_a_later_wake_up() {
    let queue = queue();
    queue.add("a");
    next(&queue).await;
    queue.finish(
        "a",
        Completion::Done,
        Some(Instant::now() + Duration::from_mins(1)),
    );
    assert_eq!(queue.load().depth, 0);
    queue.add("a");
    assert_eq!(next(&queue).await, Some(("a", 0)));
    queue.finish("a", Completion::Done, None);
    assert_eq!(next(&queue).await, None);
}

#[tokio::test(start_paused = true)]
async fn one_namespace_leaves_workers_for_the_others() {
    let queue = queue();
    let flood = ["a/1", "a/2", "a/3", "a/4"];
    assert_eq!(started(&queue, &flood).await, ["a/1", "a/2"]);
    assert_eq!(started(&queue, &["b/1", "b/2"]).await, ["b/1"]);
    assert_eq!(queue.load().depth, 3);
    for key in ["a/1", "b/1"] {
        queue.finish(key, Completion::Done, None);
    }
    assert_eq!(started(&queue, &[]).await, ["b/2"]);
    queue.finish("b/2", Completion::Done, None);
    assert_eq!(started(&queue, &[]).await, ["a/3"]);
}

#[tokio::test(start_paused = true)]
async fn the_clusters_own_work_takes_every_worker_in_order() {
    let keys = ["a", "b", "c", "d"];
    assert_eq!(started(&queue(), &keys).await, keys);
}

#[tokio::test(start_paused = true)]
async fn recorded_work_goes_before_new_work() {
    let keys = ["a/1", "b/1", "c!1", "c!2"];
    assert_eq!(started(&queue(), &keys).await, ["c!1", "a/1", "b/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_starts_with_a_long_pause_that_a_change_only_shortens() {
    let queue = queue();
    started(&queue, &["a"]).await;
    queue.finish("a", Completion::Refused, None);
    assert!(next(&queue).await.unwrap().1 >= 12);
    queue.finish("a", Completion::Refused, None);
    queue.add("a");
    assert_eq!(next(&queue).await, Some(("a", 1)));
}

#[tokio::test(start_paused = true)]
async fn a_failed_reconcile_that_triggers_itself_does_not_spin() {
    let queue = queue();
    started(&queue, &["a"]).await;
    queue.add("a");
    queue.finish("a", Completion::Failed, None);
    assert_eq!(next(&queue).await, Some(("a", 1)));

    // A change after the failure is not delayed.
    queue.finish("a", Completion::Failed, None);
    tokio::time::sleep(Duration::from_millis(10)).await;
    queue.add("a");
    assert_eq!(next(&queue).await, Some(("a", 0)));
}

#[tokio::test(start_paused = true)]
async fn keys_are_deduplicated_and_counted_while_no_worker_is_free() {
    let queue = queue();
    for key in ["a", "b", "a"] {
        queue.add(key);
        assert!(
            timeout(Duration::from_secs(1), queue.next(false, lane_of))
                .await
                .is_err()
        );
    }
    assert_eq!(queue.load().depth, 2);
    assert_eq!(started(&queue, &[]).await, ["a", "b"]);
}

/// On the real clock, so that the keys span several of the scheduler's milliseconds.
#[tokio::test]
async fn thousands_of_keys_start_in_the_order_in_which_they_were_added() {
    let queue = Queue::new(queue().backoff, 1);
    (0..5000).rev().for_each(|key| queue.add(key));
    for expected in (0..5000).rev() {
        assert_eq!(queue.next(true, |_| Lane::Cluster).await.key, expected);
        queue.finish(expected, Completion::Done, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_changed_during_its_reconcile_goes_behind_those_that_waited() {
    let queue = queue();
    started(&queue, &["a"]).await;
    for key in ["a", "b"] {
        queue.add(key);
        assert!(
            timeout(Duration::from_secs(1), queue.next(false, lane_of))
                .await
                .is_err()
        );
    }
    queue.finish("a", Completion::Done, None);
    assert_eq!(started(&queue, &[]).await, ["b", "a"]);
}
