//! What is remembered of one claim's readings, and which of them count as samples.

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Quantity, Text, TimeSpan};
use jiff::Timestamp;

use super::forecast::Forecast;
use super::record::{Grown, Resize};
use super::sample::{Clock, Figures, Problem, Reading, Sample};
use super::settings::Timing;

#[derive(Clone, Debug, Default)]
pub struct History {
    latest: Option<Sample>,
    /// The sample before the latest.
    previous: Option<Sample>,
    /// What was wrong with the last reading.
    problem: Option<Problem>,
    clock: Option<SourceClock>,
    /// The claim's capacity when last seen.
    capacity: Quantity,
    /// The last rise of that, whoever asked for it.
    pub resize: Option<Box<Resize>>,
    /// When a sample first showed the growth that the claim has on record.
    shown_at: Option<Timestamp>,
    pub forecast: Forecast,
}

/// The latest time that the source has given. The other times are by our own clock.
#[derive(Clone, Debug)]
struct SourceClock {
    latest: Clock,
    /// When it was first and last given.
    since: Timestamp,
    until: Timestamp,
}

/// Whether a reading's time shows it to be a new measurement.
enum Freshness {
    TakenAt(Timestamp),
    /// It may be new, or a repetition.
    Unproven,
    Stale,
}

impl History {
    /// Notes the claim's capacity. Call it whenever the claim has changed.
    pub fn follow(&mut self, claim: &Claim, now: Timestamp) {
        if self.capacity > Quantity::ZERO && claim.capacity > self.capacity {
            self.resize = Some(Box::new(Resize {
                from: self.capacity,
                target: claim.capacity,
                at: now,
                cause: None,
                sample: self.latest.map(|sample| sample.figures),
                backup_skipped: false,
            }));
        }
        self.capacity = claim.capacity;
    }

    pub fn add(&mut self, reading: Reading, claim: &Claim, timing: &Timing, now: Timestamp) {
        match reading {
            Reading::Missing(cause) => self.problem = Some(Problem::Unknown(cause)),
            Reading::Invalid(cause) => self.reject(Problem::Unknown(cause)),
            Reading::Measured(clock, figures) => {
                let freshness = self.judge(clock, claim, timing.max_age, now);
                self.add_figures(figures, &freshness, claim, timing);
            }
        }
    }

    fn add_figures(
        &mut self,
        figures: Figures,
        freshness: &Freshness,
        claim: &Claim,
        timing: &Timing,
    ) {
        // The file system grows before the claim's status says so.
        if let Err(problem) = figures.check(claim.capacity.max(claim.allocated)) {
            return self.reject(problem);
        }
        self.problem = None;
        match *freshness {
            Freshness::TakenAt(at) => {
                let sample = Sample { at, figures };
                if let Ok(Grown {
                    last: Some(last), ..
                }) = Grown::of(claim)
                    && self.shown_since(&last).is_none()
                    && last.is_shown_by(&figures)
                {
                    self.shown_at = Some(at);
                }
                self.previous = self.latest.replace(sample);
                self.forecast.add(sample, timing.forecast_window);
            }
            Freshness::Unproven => {}
            Freshness::Stale => {
                let cause = "the last measurement is older than volumes.usage-max-age or than the claim, or is dated in the future";
                self.problem = Some(Problem::Unknown(Text::new_static(cause)));
            }
        }
    }

    fn reject(&mut self, problem: Problem) {
        (self.latest, self.previous, self.problem) = (None, None, Some(problem));
    }

    fn judge(
        &mut self,
        clock: Clock,
        claim: &Claim,
        max_age: TimeSpan,
        now: Timestamp,
    ) -> Freshness {
        let is_old = |at| max_age.after(at) < now;
        let freshness = match (&clock, &mut self.clock) {
            // A time far ahead would make every later scrape look like a repetition.
            (Clock::Scrape(at), _)
                if is_old(*at) || *at > max_age.after(now) || *at < claim.meta.created.time() =>
            {
                return Freshness::Stale;
            }
            (
                Clock::Scrape(at),
                Some(SourceClock {
                    latest: Clock::Scrape(last),
                    ..
                }),
            ) if at <= last => {
                return Freshness::Unproven;
            }
            (Clock::Scrape(at), _) => Freshness::TakenAt(now.min(*at)),
            (
                Clock::Node(node, at),
                Some(SourceClock {
                    latest: Clock::Node(same, last),
                    since,
                    until,
                }),
            ) if node == same => {
                if at > last && !is_old(*until) {
                    Freshness::TakenAt(now)
                } else if at == last || (at < last && !is_old(*since)) {
                    *until = now;
                    return if is_old(*since) {
                        Freshness::Stale
                    } else {
                        Freshness::Unproven
                    };
                } else {
                    // The node was out of reach for long, or its clock has been set back.
                    Freshness::Unproven
                }
            }
            // A kubelet may have been repeating this measurement for days.
            (Clock::Node(..), _) => Freshness::Unproven,
        };
        self.clock = Some(SourceClock {
            latest: clock,
            since: now,
            until: now,
        });
        freshness
    }

    /// The latest sample, and the one before it. Each only while it is young enough.
    pub fn samples(&self, max_age: TimeSpan, now: Timestamp) -> [Option<Sample>; 2] {
        [self.latest, self.previous].map(|it| it.filter(|it| max_age.after(it.at) >= now))
    }

    /// When a sample first showed `resize`.
    pub fn shown_since(&self, resize: &Resize) -> Option<Timestamp> {
        self.shown_at.filter(|at| *at > resize.at)
    }

    /// When the latest sample was taken, however long ago.
    pub fn sampled_at(&self) -> Option<Timestamp> {
        self.latest.map(|sample| sample.at)
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }
}
