//! One pod's part in a hold.

use std::future::pending;
use std::time::Duration;

use holdkeeper_api::TimeSpan;
use holdkeeper_runtime::{Client, ExecEnd};
use tokio::time::{Instant, timeout, timeout_at};

use super::annotations::{Command, DEFAULT_TIMEOUT, Hook};
use super::guard::{self, GuardLine};
use super::hooked_pod::HookedPod;
use super::problem::{Cause, Problem};
use super::stream::{Program, Seen, Stream};

pub struct PodHold<'a> {
    pub hooked: &'a HookedPod,
    client: &'a Client,
    max_hold: Duration,
    mode: Mode,
    /// Whether a command may have started, so that the pod must be thawed.
    has_begun: bool,
    /// Whether the pod has been held.
    is_ready: bool,
}

enum Mode {
    Guarded(Stream),
    /// The stream is that of `before` or of the session, once it has started.
    Unguarded(Option<Stream>),
}

/// How one pod's hold ended.
pub struct Release {
    pub thaw: Thaw,
    /// What a session printed, if the hold lasted and ended well.
    pub result: Result<Option<String>, Problem>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thaw {
    Done,
    /// `after` has failed, and nothing else is running.
    Failed,
    /// The end was not seen, so a command may still be running.
    Unknown,
}

impl<'a> PodHold<'a> {
    /// Starts the guard, which holds nothing yet. Also says why, if the pod must do without one.
    pub async fn connect(
        hooked: &'a HookedPod,
        max_hold: Duration,
        client: &'a Client,
    ) -> Result<(Self, Option<Problem>), Problem> {
        let new = |mode| Self {
            hooked,
            client,
            max_hold,
            mode,
            has_begun: false,
            is_ready: false,
        };
        let unguarded = |cause: &str| {
            let message = format!("will not thaw by itself if Holdkeeper stops, since {cause}");
            let warning = hooked.problem(Cause::Unguarded, message);
            Ok((new(Mode::Unguarded(None)), Some(warning)))
        };
        let (command, words) = match &hooked.hook {
            Hook::Pair {
                before: Some(before),
                after,
            } if before.container != after.container => {
                return unguarded("its two hooks are in different containers");
            }
            Hook::Pair { before, after } => {
                let before = before.as_ref().map_or(&[][..], |before| &before.words);
                (after, guard::for_pair(max_hold, before, &after.words))
            }
            Hook::Once(command) | Hook::Session(command) => {
                (command, guard::for_session(max_hold, &command.words))
            }
        };
        let mut stream = hooked.open(command, &words, Program::Guard, client).await?;
        let seen = stream.until(|seen| seen.has(GuardLine::Started)).await;
        match seen.end() {
            _ if seen.has(GuardLine::Started) => Ok((new(Mode::Guarded(stream)), None)),
            // CRI-O reports a missing program as an exit code.
            Some(ExecEnd::NotFound | ExecEnd::Exited(1..)) => unguarded(&format!(
                "sh or sleep cannot run in the container {}",
                command.container
            )),
            _ => Err(hooked.failure("the guard", command, seen)),
        }
    }

    /// Runs `before`, or starts the session, and returns once the pod is held.
    pub async fn begin(&mut self) -> Result<(), Problem> {
        let own_timeout = self.first_command().and_then(|it| it.timeout);
        let Ok(result) = timeout(own_timeout.unwrap_or(Duration::MAX), self.start()).await else {
            let span = TimeSpan(own_timeout.unwrap_or_default());
            return Err(self.first_problem(Cause::Failed, &format!("did not end within {span}")));
        };
        self.is_ready = result.is_ok();
        result
    }

    async fn start(&mut self) -> Result<(), Problem> {
        let (hooked, client, first) = (self.hooked, self.client, self.first_command());
        let is_session = self.is_session();
        self.has_begun = true;
        let seen = match (&mut self.mode, first) {
            (Mode::Guarded(stream), _) => {
                stream.go().await;
                stream
                    .until(|seen| seen.has(GuardLine::Ready) || seen.is_interrupted())
                    .await
            }
            (Mode::Unguarded(_), None) => return Ok(()),
            (Mode::Unguarded(slot), Some(first)) => {
                let program = if is_session {
                    Program::Session
                } else {
                    Program::Plain
                };
                let opened = hooked.open(first, &first.words, program, client).await;
                self.has_begun = !opened
                    .as_ref()
                    .is_err_and(|it| it.cause == Cause::Forbidden);
                let stream = slot.insert(opened?);
                let seen = stream.until(|seen| seen.has(GuardLine::Ready)).await;
                if !is_session && seen.exit_code() == Some(0) {
                    *slot = None;
                    return Ok(());
                }
                seen
            }
        };
        if seen.has(GuardLine::Ready) && !seen.is_interrupted() {
            return Ok(());
        }
        Err(self.interruption())
    }

    /// Resolves if the hold ends before its release.
    pub async fn interrupted(&mut self) -> Problem {
        match self.stream() {
            Some(stream) => stream.until(Seen::is_interrupted).await,
            None => pending().await,
        };
        self.interruption()
    }

    /// The problem of a hold that has lasted for `max_hold`.
    pub fn expiry(&self) -> Problem {
        let limit = TimeSpan(self.max_hold);
        if self.is_ready {
            let message = format!("was held for {limit}, and a snapshot was still not cut");
            return self.hooked.problem(Cause::Expired, message);
        }
        self.first_problem(
            Cause::Expired,
            &format!("did not hold the pod within {limit}"),
        )
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Thaws the pod. `expires` is when a `before` that still runs is given up.
    pub async fn release(mut self, expires: Instant) -> Release {
        let (hooked, is_ready, is_session) = (self.hooked, self.is_ready, self.is_session());
        let Some(last) = hooked.hook.thawing_command().filter(|_| self.has_begun) else {
            if let Mode::Guarded(stream) = &mut self.mode {
                stream.release().await;
                let _ = timeout(guard::GRACE, stream.until(Seen::is_over)).await;
            }
            return Release {
                thaw: Thaw::Done,
                result: Ok(None),
            };
        };
        let limit = last.timeout.unwrap_or(DEFAULT_TIMEOUT);
        // Without a stream, the request for `before` may yet arrive.
        let mut before_has_ended = is_ready || is_session || matches!(self.mode, Mode::Guarded(_));
        if let (Mode::Unguarded(slot), false) = (&mut self.mode, is_session) {
            if let Some(before) = slot {
                let _ = timeout_at(expires, before.until(Seen::is_over)).await;
                before_has_ended = !matches!(before.seen.end(), None | Some(ExecEnd::Lost));
            }
            match hooked.run(last, limit, self.client).await {
                Ok(after) => *slot = Some(after),
                Err(problem) => {
                    return Release {
                        thaw: Thaw::Unknown,
                        result: Err(problem),
                    };
                }
            }
        } else if let Some(stream) = self.stream() {
            stream.release().await;
            // A command that still runs is ended only by the guard's timer.
            let busy_until = if is_ready && !is_session {
                Instant::now()
            } else {
                expires + guard::GRACE
            };
            let limit = busy_until
                .duration_since(Instant::now())
                .saturating_add(limit);
            let _ = timeout(limit, stream.until(Seen::is_over)).await;
        }

        let seen = self.stream().map(|stream| &stream.seen);
        let Some(seen) = seen else {
            return Release {
                thaw: Thaw::Unknown,
                result: Ok(None),
            };
        };
        // The guard had to end `before`, and a child of that may have outlived it.
        let was_ended = !is_session && seen.has(GuardLine::Expired) && !seen.has(GuardLine::Ready);
        let code = seen.exit_code().filter(|_| before_has_ended && !was_ended);
        let after_failed = !is_session && code != Some(0);
        let thaw = match code {
            None => Thaw::Unknown,
            Some(_) if after_failed => Thaw::Failed,
            Some(_) => Thaw::Done,
        };
        let result = if seen.is_clean_release() {
            Ok(seen.output())
        } else if is_ready && after_failed && !seen.has(GuardLine::Expired) {
            let problem = hooked.failure("after", last, seen);
            Err(Problem {
                cause: Cause::AfterFailed,
                ..problem
            })
        } else {
            Err(self.interruption())
        };
        Release { thaw, result }
    }

    fn interruption(&self) -> Problem {
        let (Mode::Guarded(stream) | Mode::Unguarded(Some(stream))) = &self.mode else {
            return self.first_problem(Cause::Failed, "did not start");
        };
        match stream.seen.failed_code() {
            Some(code) => self.first_problem(Cause::Failed, &format!("exited with {code}")),
            None if stream.seen.has(GuardLine::Expired) => self.expiry(),
            None if self.is_ready && !self.is_session() => {
                let message = format!("the hold {}", stream.seen.describe_end());
                self.hooked.problem(Cause::Failed, message)
            }
            None => self.first_problem(Cause::Failed, &stream.seen.describe_end()),
        }
    }

    /// A problem of `before` or of the session.
    fn first_problem(&self, cause: Cause, phrase: &str) -> Problem {
        let name = if self.is_session() {
            "the session"
        } else {
            "before"
        };
        let is_tolerant = self.first_command().is_some_and(|it| it.is_tolerant);
        self.hooked
            .problem(cause, format!("{name} {phrase}"))
            .tolerated(is_tolerant)
    }

    fn first_command(&self) -> Option<&'a Command> {
        match &self.hooked.hook {
            Hook::Once(command) | Hook::Session(command) => Some(command),
            Hook::Pair { before, .. } => before.as_ref(),
        }
    }

    fn is_session(&self) -> bool {
        matches!(self.hooked.hook, Hook::Session(_))
    }

    fn stream(&mut self) -> Option<&mut Stream> {
        match &mut self.mode {
            Mode::Guarded(stream) | Mode::Unguarded(Some(stream)) => Some(stream),
            Mode::Unguarded(None) => None,
        }
    }
}
