//! A running pod that has a hook.

use std::time::Duration;

use holdkeeper_api::backups::HookPolicy;
use holdkeeper_api::{TimeSpan, View};
use holdkeeper_runtime::Client;
use tokio::time::timeout;

use super::annotations::{Command, Hook};
use super::live_pod::LivePod;
use super::problem::{Cause, Problem};
use super::record::HeldPod;
use super::stream::{Program, Seen, Stream};
use crate::new_backup::NewBackup;

#[derive(Clone, Debug)]
pub struct HookedPod {
    pub pod: LivePod,
    pub hook: Hook,
}

impl HookedPod {
    /// Those of the running pods that have a hook. Fails if one has a bad hook or none where it
    /// must, or if they are more than `max_pods`. No command may take longer than `run_timeout`.
    pub fn all(
        running: &[LivePod],
        policy: HookPolicy,
        (max_pods, run_timeout): (usize, TimeSpan),
    ) -> Result<Vec<Self>, Problem> {
        let mut hooked = Vec::new();
        for pod in running {
            let problem = |cause: Cause, message: &str| cause.in_pod(pod.name(), message);
            let hook = Hook::of(pod).map_err(|message| problem(Cause::Invalid, &message))?;
            let Some(mut hook) = hook else {
                if policy == HookPolicy::Required {
                    return Err(problem(
                        Cause::Missing,
                        "has no hook, and hooks.run is Required",
                    ));
                }
                continue;
            };
            hook.cap_timeouts(run_timeout.0);
            let is_stopped = |command: &&Command| pod.running_id(&command.container).is_none();
            if let Some(command) = hook.commands().find(is_stopped) {
                let message = format!("the container {} is not running", command.container);
                let is_tolerated = command.is_tolerant && running.len() == 1;
                return Err(problem(Cause::Failed, &message).tolerated(is_tolerated));
            }
            if hooked.len() == max_pods {
                let message = format!(
                    "more pods would be held at once than the {max_pods} of backups.max-hooks"
                );
                return Err(problem(Cause::Invalid, &message));
            }
            let pod = pod.clone();
            hooked.push(Self { pod, hook });
        }
        Ok(hooked)
    }

    /// The pod as it goes on record.
    pub fn held(&self) -> HeldPod {
        let last = self.hook.thawing_command();
        let owner = last.and(self.pod.meta().controller());
        HeldPod {
            name: self.pod.name().into(),
            workload: owner.map(|owner| owner.uid.clone()),
            container: last
                .and_then(|it| self.pod.running_id(&it.container))
                .cloned(),
        }
    }

    pub fn mounts_claim_of(&self, backup: &NewBackup) -> bool {
        self.pod
            .claims()
            .any(|claim| backup.claims.contains(&claim))
    }

    pub fn problem(&self, cause: Cause, message: impl Into<String>) -> Problem {
        cause.in_pod(self.pod.name(), message)
    }

    /// Runs a command without the guard, and waits for its end for at most `limit`.
    pub async fn run(
        &self,
        command: &Command,
        limit: Duration,
        client: &Client,
    ) -> Result<Stream, Problem> {
        let mut stream = self
            .open(command, &command.words, Program::Plain, client)
            .await?;
        let _ = timeout(limit, stream.until(Seen::is_over)).await;
        Ok(stream)
    }

    pub async fn open(
        &self,
        command: &Command,
        words: &[String],
        program: Program,
        client: &Client,
    ) -> Result<Stream, Problem> {
        let place = (self.pod.key(), command.container.as_str());
        let stream = Stream::open(client, place, words, program).await;
        stream.map_err(|error| Problem::of_request(self.pod.key(), &error, client))
    }

    /// The problem of the command `name`, which has not ended well.
    pub fn failure(&self, name: &str, command: &Command, seen: &Seen) -> Problem {
        let message = format!("{name} {}", seen.describe_end());
        self.problem(Cause::Failed, message)
            .tolerated(command.is_tolerant)
    }
}
