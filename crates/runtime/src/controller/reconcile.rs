//! One reconcile of one key: observe, plan, apply the steps, write the status.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::{
    Event, EventType, Flags, Key, Mode, ObjectRef, Plan, Reason, Report, Resource, Spec, Step,
    Target, Wait,
};
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::planners::Planners;
use crate::queue::Completion;
use crate::shared::SharedState;
use crate::{Client, Context, Controller, Error, Observer, Write};

/// Timers run on the monotonic clock, so a long one would miss a step of the wall clock.
const LONGEST_TIMER: Duration = Duration::from_mins(10);
/// Keeps a planner that asks to be woken in the past from spinning.
const OVERDUE_TIMER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ReconcileOutput {
    pub completion: Completion,
    pub requeue_at: Option<Instant>,
    /// See [`Controller::pause_after`].
    pub min_interval: Duration,
    /// `None` if the reconcile failed before it had a plan.
    pub events: Option<Vec<Event>>,
    /// The waits that no status carries.
    pub waits: Vec<Wait>,
}

pub(super) struct Reconcile<'a, C> {
    controller: &'a C,
    planners: &'a Planners,
    shared: &'a SharedState,
    context: Context,
    started: Instant,
    output: ReconcileOutput,
}

impl<'a, C: Controller> Reconcile<'a, C> {
    pub fn new(
        controller: &'a C,
        planners: &'a Planners,
        shared: &'a SharedState,
        client: Client,
        flags: Arc<Flags>,
    ) -> Self {
        let context = Context {
            client,
            cache: shared.cache.clone(),
            flags,
            events: shared.events.clone(),
            step_down: shared.step_down.clone(),
        };
        Self {
            controller,
            planners,
            shared,
            context,
            started: Instant::now(),
            output: ReconcileOutput::default(),
        }
    }

    pub async fn run(mut self, key: &C::Key) -> ReconcileOutput {
        let mut plan = match self.observe_and_plan(key).await {
            Ok(plan) => plan,
            Err(error) => {
                self.note_failure("observe", &error);
                self.output.waits.extend(observe_wait::<C>(key, error));
                return self.output;
            }
        };
        self.divert_reports_on_other_kinds(&mut plan);
        self.apply_steps(&mut plan).await;
        for report in &plan.reports {
            if let Err(error) = self.write_status(report).await {
                self.note_failure("write the status", &error);
                let subject = report.kind.object(&report.meta.key);
                // The resource may have been deleted meanwhile.
                if !error.is_not_found() {
                    let wait = wait_after(error, subject, "write its status");
                    self.output.waits.extend(wait);
                }
            }
        }
        ReconcileOutput {
            events: Some(plan.notices),
            ..self.output
        }
    }

    async fn observe_and_plan(&mut self, key: &C::Key) -> Result<Plan<C::Step>, Error> {
        let Context {
            cache,
            client,
            flags,
            ..
        } = &self.context;
        let observed = self
            .controller
            .observe(
                key,
                &Observer {
                    cache,
                    live: client,
                    flags,
                },
            )
            .await?;
        self.output.min_interval = C::pause_after(&observed);
        let (now, instant) = (Timestamp::now(), Instant::now());
        let planner_flags = flags.clone();
        let planner = move || C::plan(&observed, &planner_flags, now);
        let mut plan = self.planners.run(planner).await?;
        self.output.requeue_at = plan.wake.map(|wake| {
            let ahead = Duration::try_from(wake.duration_since(now))
                .ok()
                .filter(|ahead| !ahead.is_zero());
            instant + ahead.map_or(OVERDUE_TIMER, |ahead| ahead.min(LONGEST_TIMER))
        });
        if let Mode::Waiting(wait) = C::AREA.mode(flags) {
            for report in &mut plan.reports {
                report.waits.push(
                    wait.clone()
                        .holding_up(report.kind.object(&report.meta.key)),
                );
            }
        }
        Ok(plan)
    }

    /// Turns reports about other kinds, which have no status of ours, into Events and Lease waits.
    fn divert_reports_on_other_kinds(&mut self, plan: &mut Plan<C::Step>) {
        let is_other_kind = |report: &mut Report| report.kind != C::Spec::KIND;
        for report in plan.reports.extract_if(.., is_other_kind) {
            let about = Target::new(report.kind, &report.meta);
            for wait in report.waits {
                let message = format!("{}. {}", wait.message, wait.remedy);
                plan.notices.push(event_for(about.clone(), &wait, message));
                self.output.waits.push(wait);
            }
        }
    }

    async fn apply_steps(&mut self, plan: &mut Plan<C::Step>) {
        let mut failed: Vec<Target> = Vec::new();
        for step in std::mem::take(&mut plan.steps) {
            if self.shared.stop.is_cancelled() {
                return;
            }
            // The rest of a long plan is left to the next reconcile, to stay within the deadline.
            if self.started.elapsed() > self.shared.settings.reconcile_timeout / 2 {
                self.output.requeue_at = Some(Instant::now());
                return;
            }
            let subject = step.subject();
            if failed
                .iter()
                .any(|other| (other.kind, &other.key) == (subject.kind, &subject.key))
            {
                continue;
            }
            // Read for each step, so that switching the controller off interrupts a long plan.
            let mode = C::AREA.mode(
                &self
                    .shared
                    .flags()
                    .unwrap_or_else(|| self.context.flags.clone()),
            );
            if !mode.allows(step.effect()) {
                if mode == Mode::DryRun {
                    self.report_wait(
                        plan,
                        &step,
                        Reason::DRY_RUN.wait(subject.object_ref(), format!("would {step}")),
                    );
                }
                continue;
            }
            let Err(error) = self.apply(&step, &subject).await else {
                continue;
            };
            self.note_failure(&format!("{step} ({})", subject.object_ref()), &error);
            let ends_reconcile = matches!(error, Error::Unanswered(_) | Error::NotLeader);
            if let Some(wait) = wait_after(error, subject.object_ref(), &step) {
                self.report_wait(plan, &step, wait);
            }
            if ends_reconcile {
                return;
            }
            failed.push(subject);
        }
    }

    async fn apply(&self, step: &C::Step, subject: &Target) -> Result<(), Error> {
        // The client checks this too, but some steps act outside the API server.
        if !self.shared.leadership.is_held() {
            return Err(Error::NotLeader);
        }
        let result = self.controller.apply(step, &self.context).await;
        let label = if result.is_ok() { "done" } else { "failed" };
        self.shared
            .metrics()
            .steps
            .with_label_values(&[C::NAME, label])
            .inc();
        result.inspect(
            |()| info!(object = %subject.object_ref(), step = ?step.to_string(), "step taken"),
        )
    }

    /// Writes a status that has changed, and then an Event for each wait that is new in it.
    async fn write_status(&mut self, report: &Report) -> Result<(), Error> {
        let status = report.status(Timestamp::now());
        if status == *report.stored() {
            return Ok(());
        }
        let cached = self.shared.cache.get::<Resource<C::Spec>>(&report.meta.key);
        if cached
            .ok()
            .flatten()
            .is_some_and(|resource| resource.meta.version > report.meta.version)
        {
            // The resource has changed, usually by one of our steps, so the write would conflict.
            self.output.requeue_at = Some(Instant::now());
            return Ok(());
        }
        let about = Target::new(report.kind, &report.meta);
        self.context
            .client
            .write(Write::whole_status(about.clone(), &status))
            .await?;

        for wait in status
            .standing
            .waits
            .iter()
            .filter(|wait| report.is_new(wait))
        {
            self.context
                .announce(event_for(about.clone(), wait, report.describe(wait)));
        }
        Ok(())
    }

    fn note_failure(&mut self, action: &str, error: &Error) {
        let completion = if error.is_refusal() {
            warn!(action, error = ?error.to_string(), "refused; retrying");
            Completion::Refused
        } else if error.is_stale() || matches!(error, Error::Wait(_)) {
            debug!(action, cause = %error, "trying again later");
            Completion::Retry
        } else {
            warn!(action, error = ?error.to_string(), "failed; retrying");
            Completion::Failed
        };
        self.output.completion = self.output.completion.max(completion);
    }

    /// Adds a step's wait to its report. Without a report, it becomes an Event and a Lease wait.
    fn report_wait(&mut self, plan: &mut Plan<C::Step>, step: &C::Step, wait: Wait) {
        let owner = step.reported_on();
        let mut reports = plan.reports.iter_mut();
        if let Some(report) = reports.find(|it| owner.is_none_or(|key| *key == it.meta.key)) {
            // Before the planner's waits, so that the Ready condition names the step that failed.
            let same_reason = |other: &&Wait| other.reason == wait.reason;
            let earlier = report.waits.iter().take_while(same_reason).count();
            report.waits.insert(earlier, wait);
        } else {
            let message = wait.message.clone();
            plan.notices.push(event_for(step.subject(), &wait, message));
            self.output.waits.push(wait);
        }
    }
}

/// The wait of a key that could not be observed.
fn observe_wait<C: Controller>(key: &C::Key, error: Error) -> Option<Wait> {
    if let Error::Wait(wait) = error {
        return Some(wait.adding(&format!("that holds up the {} controller", C::NAME)));
    }
    wait_after(
        error,
        all_resources_ref::<C>(),
        format_args!("observe {key}"),
    )
}

/// Stands for all of a controller's resources, where it is not known which one is concerned.
pub(super) fn all_resources_ref<C: Controller>() -> ObjectRef {
    C::Spec::KIND.object(&Key::cluster("*"))
}

/// The wait that reports a failed action. `None` if the next reconcile will simply plan again.
fn wait_after(error: Error, subject: ObjectRef, action: impl Display) -> Option<Wait> {
    let reason = match error {
        Error::Wait(wait) => return Some(wait),
        Error::NotLeader => return None,
        _ if error.is_stale() => return None,
        Error::Decode { .. } => Reason::UNREADABLE,
        Error::Unanswered(_) => Reason::RETRYING,
        _ if matches!(error.code(), Some(429 | 500..)) => Reason::RETRYING,
        _ => Reason::REFUSED,
    };
    Some(reason.wait(subject, format!("cannot {action}: {error}")))
}

fn event_for(about: Target, wait: &Wait, message: String) -> Event {
    let tone = if wait.severity.needs_person() {
        EventType::Warning
    } else {
        EventType::Normal
    };
    Event {
        about,
        tone,
        reason: wait.reason.clone(),
        message,
    }
}
