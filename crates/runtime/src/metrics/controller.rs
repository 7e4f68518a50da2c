//! controller-runtime's metrics of reconciles and work queues.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts,
    Registry,
};

use super::samples::count;
use crate::queue::Load;

const SECONDS: [f64; 14] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
];
/// In the order of [`ReconcileResult`].
const RESULTS: [&str; 4] = ["success", "error", "requeue", "requeue_after"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReconcileResult {
    Success,
    Error,
    Requeue,
    RequeueAfter,
}

pub(super) struct Families {
    total: IntCounterVec,
    errors: IntCounterVec,
    terminal_errors: IntCounterVec,
    panics: IntCounterVec,
    timeouts: IntCounterVec,
    time: HistogramVec,
    active_workers: GaugeVec,
    max_workers: GaugeVec,
    depth: GaugeVec,
    adds: IntCounterVec,
    retries: IntCounterVec,
    queue_time: HistogramVec,
    work_time: HistogramVec,
    unfinished: GaugeVec,
    longest: GaugeVec,
}

/// One controller's series.
pub(crate) struct ControllerMetrics {
    pub adds: IntCounter,
    pub panics: IntCounter,
    pub timeouts: IntCounter,
    pub queue_time: Histogram,
    total: [IntCounter; 4],
    errors: IntCounter,
    retries: IntCounter,
    time: Histogram,
    work_time: Histogram,
    active_workers: Gauge,
    depth: Gauge,
    unfinished: Gauge,
    longest: Gauge,
}

impl Families {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        const CONTROLLER: &[&str] = &["controller"];
        const QUEUE: &[&str] = &["name", "controller"];
        let counter = |name, help, labels| {
            register(registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauge =
            |name, help, labels| register(registry, GaugeVec::new(Opts::new(name, help), labels));
        let histogram = |name, help, labels| {
            register(
                registry,
                HistogramVec::new(
                    HistogramOpts::new(name, help).buckets(SECONDS.into()),
                    labels,
                ),
            )
        };
        Ok(Self {
            total: counter(
                "controller_runtime_reconcile_total",
                "Reconciles, by result.",
                &["controller", "result"],
            )?,
            errors: counter(
                "controller_runtime_reconcile_errors_total",
                "Reconciles that failed.",
                CONTROLLER,
            )?,
            terminal_errors: counter(
                "controller_runtime_terminal_reconcile_errors_total",
                "Failures that are not retried. Always 0: Holdkeeper retries every failure.",
                CONTROLLER,
            )?,
            panics: counter(
                "controller_runtime_reconcile_panics_total",
                "Reconciles that panicked.",
                CONTROLLER,
            )?,
            timeouts: counter(
                "controller_runtime_reconcile_timeouts_total",
                "Reconciles that passed their deadline.",
                CONTROLLER,
            )?,
            time: histogram(
                "controller_runtime_reconcile_time_seconds",
                "How long a reconcile takes.",
                CONTROLLER,
            )?,
            active_workers: gauge(
                "controller_runtime_active_workers",
                "Reconciles in progress.",
                CONTROLLER,
            )?,
            max_workers: gauge(
                "controller_runtime_max_concurrent_reconciles",
                "The most reconciles that may run at once.",
                CONTROLLER,
            )?,
            depth: gauge(
                "workqueue_depth",
                "Keys that are due and not yet started.",
                &["name", "controller", "priority"],
            )?,
            adds: counter("workqueue_adds_total", "Keys added to the queue.", QUEUE)?,
            retries: counter(
                "workqueue_retries_total",
                "Keys queued again with backoff.",
                QUEUE,
            )?,
            queue_time: histogram(
                "workqueue_queue_duration_seconds",
                "How long a due key waits for a worker.",
                QUEUE,
            )?,
            work_time: histogram(
                "workqueue_work_duration_seconds",
                "How long a key is worked on.",
                QUEUE,
            )?,
            unfinished: gauge(
                "workqueue_unfinished_work_seconds",
                "The summed age of the reconciles in progress.",
                QUEUE,
            )?,
            longest: gauge(
                "workqueue_longest_running_processor_seconds",
                "The age of the oldest reconcile in progress.",
                QUEUE,
            )?,
        })
    }

    pub fn of(&self, name: &str, concurrency: usize) -> ControllerMetrics {
        let (controller, queue) = (&[name], &[name, name]);
        self.terminal_errors.with_label_values(controller);
        self.max_workers
            .with_label_values(controller)
            .set(count(concurrency));
        ControllerMetrics {
            adds: self.adds.with_label_values(queue),
            panics: self.panics.with_label_values(controller),
            timeouts: self.timeouts.with_label_values(controller),
            queue_time: self.queue_time.with_label_values(queue),
            total: RESULTS.map(|result| self.total.with_label_values(&[name, result])),
            errors: self.errors.with_label_values(controller),
            retries: self.retries.with_label_values(queue),
            time: self.time.with_label_values(controller),
            work_time: self.work_time.with_label_values(queue),
            active_workers: self.active_workers.with_label_values(controller),
            depth: self.depth.with_label_values(&[name, name, ""]),
            unfinished: self.unfinished.with_label_values(queue),
            longest: self.longest.with_label_values(queue),
        }
    }
}

impl ControllerMetrics {
    pub fn count(&self, took: Duration, result: ReconcileResult) {
        self.time.observe(took.as_secs_f64());
        self.work_time.observe(took.as_secs_f64());
        self.total[result as usize].inc();
        if result == ReconcileResult::Error {
            self.errors.inc();
        }
        if matches!(result, ReconcileResult::Error | ReconcileResult::Requeue) {
            self.retries.inc();
        }
    }

    pub fn set_load(&self, load: &Load) {
        let ages = load.running_for.iter();
        self.depth.set(count(load.depth));
        self.active_workers.set(count(ages.len()));
        self.unfinished
            .set(ages.clone().sum::<Duration>().as_secs_f64());
        self.longest
            .set(ages.max().map_or(0.0, Duration::as_secs_f64));
    }
}

pub(super) fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
