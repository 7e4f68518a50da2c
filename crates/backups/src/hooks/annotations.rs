//! Reads a pod's hook from its annotations: ours, or else Velero's.

use std::time::Duration;

use holdkeeper_api::{Text, TimeSpan, View};

use super::live_pod::LivePod;

const OWN: &str = "hooks.holdkeeper.dev/";
const OWN_KEYS: [&str; 4] = ["before", "after", "session", "container"];
const VELERO_PRE: &str = "pre.hook.backup.velero.io/";
const VELERO_POST: &str = "post.hook.backup.velero.io/";
/// Velero's older spelling of the pre hook.
const VELERO_PLAIN: &str = "hook.backup.velero.io/";

/// Velero's default, which is also how long one of our `after` commands may take.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A command travels in a URL.
const MAX_COMMAND_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Hook {
    /// It runs to its end before the snapshots are created, and holds nothing.
    Once(Command),
    Pair {
        before: Option<Command>,
        after: Command,
    },
    /// One process that runs across the cut.
    Session(Command),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub container: Text,
    pub words: Vec<String>,
    /// Only Velero's hooks have one.
    pub timeout: Option<Duration>,
    /// It has Velero's `on-error: Continue`.
    pub is_tolerant: bool,
}

impl Hook {
    /// The error names the annotation and the cause, but never quotes a command.
    pub fn of(pod: &LivePod) -> Result<Option<Self>, String> {
        let annotations = pod.meta().annotations.iter();
        let own: Vec<_> = annotations
            .filter_map(|(key, _)| key.strip_prefix(OWN))
            .collect();
        if own.is_empty() {
            let before = match velero_command(pod, VELERO_PRE)? {
                None => velero_command(pod, VELERO_PLAIN)?,
                before => before,
            };
            return Ok(Self::pair(before, velero_command(pod, VELERO_POST)?));
        }
        if let Some(key) = own.iter().find(|key| !OWN_KEYS.contains(key)) {
            return Err(format!("{OWN}{key} is none of {}", OWN_KEYS.join(", ")));
        }
        let pair = Self::pair(own_command(pod, "before")?, own_command(pod, "after")?);
        match (pair, own_command(pod, "session")?) {
            (Some(pair), None) => Ok(Some(pair)),
            (None, Some(session)) => Ok(Some(Self::Session(session))),
            (Some(_), Some(_)) => Err(format!("{OWN}session cannot stand beside before or after")),
            (None, None) => Err(format!("{OWN}container needs before, after or session")),
        }
    }

    fn pair(before: Option<Command>, after: Option<Command>) -> Option<Self> {
        match after {
            Some(after) => Some(Self::Pair { before, after }),
            None => before.map(Self::Once),
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        let (first, last) = match self {
            Self::Once(only) | Self::Session(only) => (None, only),
            Self::Pair { before, after } => (before.as_ref(), after),
        };
        first.into_iter().chain([last])
    }

    pub fn cap_timeouts(&mut self, limit: Duration) {
        let (first, last) = match self {
            Self::Once(only) | Self::Session(only) => (None, only),
            Self::Pair { before, after } => (before.as_mut(), after),
        };
        for command in first.into_iter().chain([last]) {
            command.timeout = command.timeout.map(|timeout| timeout.min(limit));
        }
    }

    /// The command that ends the hold, if there is a hold.
    pub fn thawing_command(&self) -> Option<&Command> {
        match self {
            Self::Once(_) => None,
            Self::Pair { after: last, .. } | Self::Session(last) => Some(last),
        }
    }
}

fn own_command(pod: &LivePod, name: &str) -> Result<Option<Command>, String> {
    let key = format!("{OWN}{name}");
    let Some(text) = pod.meta().annotations.get(&key) else {
        return Ok(None);
    };
    Ok(Some(Command {
        container: container(pod, OWN)?,
        words: json_words(&key, text)?,
        timeout: None,
        is_tolerant: false,
    }))
}

fn velero_command(pod: &LivePod, prefix: &str) -> Result<Option<Command>, String> {
    let get = |name| pod.meta().annotations.get(&format!("{prefix}{name}"));
    let Some(text) = get("command").filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    let key = format!("{prefix}command");
    let words = if text.trim_start().starts_with('[') {
        json_words(&key, text)?
    } else {
        check_size(&key, text)?;
        vec![text.to_owned()]
    };
    let timeout = get("timeout").and_then(|text| TimeSpan::try_from(text.to_owned()).ok());
    let timeout = timeout.map(|span| span.0).filter(|span| !span.is_zero());
    Ok(Some(Command {
        container: container(pod, prefix)?,
        words,
        timeout: timeout.or(Some(DEFAULT_TIMEOUT)),
        is_tolerant: get("on-error") == Some("Continue"),
    }))
}

fn json_words(key: &str, text: &str) -> Result<Vec<String>, String> {
    check_size(key, text)?;
    let words: Vec<String> = serde_json::from_str(text).map_err(|error| {
        // serde's own message would quote the command.
        let (line, column) = (error.line(), error.column());
        format!(
            r#"{key} is no JSON array of strings, such as ["sh", "-c", "sync"]; see line {line}, column {column}"#
        )
    })?;
    match words.first() {
        Some(program) if !program.is_empty() => Ok(words),
        _ => Err(format!("{key} names no program")),
    }
}

fn check_size(key: &str, text: &str) -> Result<(), String> {
    if text.len() > MAX_COMMAND_BYTES {
        return Err(format!("{key} is longer than {MAX_COMMAND_BYTES} bytes"));
    }
    Ok(())
}

fn container(pod: &LivePod, prefix: &str) -> Result<Text, String> {
    let (key, names) = (format!("{prefix}container"), pod.container_names());
    let given = pod.meta().annotations.get(&key).map(str::trim);
    let wanted = given.filter(|name| !name.is_empty());
    match wanted.or(names.first().copied()).unwrap_or_default() {
        name if names.contains(&name) => Ok(name.into()),
        name => Err(format!(
            "{key} is {name:.63}, but the containers are {}",
            names.join(", ")
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each command as `container words timeout`, after the hook's form.
    fn read(annotations: &Value) -> Result<String, String> {
        let pod = json!({
            "metadata": {"annotations": annotations},
            "spec": {
                "containers": [{"name": "db"}, {"name": "tools"}],
                "initContainers": [{"name": "init"}, {"name": "side", "restartPolicy": "Always"}],
            },
        });
        let hook = Hook::of(&serde_json::from_value(pod).unwrap())?;
        let form = match &hook {
            None => "none",
            Some(Hook::Once(_)) => "once",
            Some(Hook::Pair { .. }) => "pair",
            Some(Hook::Session(_)) => "session",
        };
        let commands = hook.iter().flat_map(Hook::commands).map(|it| {
            let timeout = it.timeout.map_or(0, |timeout| timeout.as_secs());
            let tolerant = if it.is_tolerant { "?" } else { "" };
            format!(
                "{} {} {timeout}{tolerant}",
                it.container,
                it.words.join("|")
            )
        });
        Ok([form.to_owned()]
            .into_iter()
            .chain(commands)
            .collect::<Vec<_>>()
            .join(", "))
    }

    fn keyed(prefix: &str, pairs: &[(&str, &str)]) -> Value {
        let pairs = pairs.iter();
        pairs
            .map(|(key, value)| (format!("{prefix}{key}"), *value))
            .collect()
    }

    #[test]
    fn hooks_are_read_as_written() {
        let velero = json!({
            "pre.hook.backup.velero.io/command": r#"["fsfreeze", "-f"]"#,
            "pre.hook.backup.velero.io/timeout": "3m",
            "pre.hook.backup.velero.io/on-error": "Continue",
            "hook.backup.velero.io/command": "ignored",
            "post.hook.backup.velero.io/command": "fsfreeze -u",
            "post.hook.backup.velero.io/container": "side",
            "post.hook.backup.velero.io/timeout": "soon",
            "post.hook.backup.velero.io/on-error": "continue",
        });
        let mut both = velero.clone();
        both["hooks.holdkeeper.dev/session"] = r#"["hold"]"#.into();
        let untidy = [
            ("after", " [\"b\",\r\n \"c d\"]\n"),
            ("container", " tools\n"),
        ];
        for (annotations, expected) in [
            (json!({"other": "x"}), "none"),
            (keyed(OWN, &[("before", r#"["a"]"#)]), "once, db a 0"),
            (keyed(OWN, &untidy), "pair, tools b|c d 0"),
            (
                keyed(VELERO_PLAIN, &[("command", "dump")]),
                "once, db dump 30",
            ),
            (velero, "pair, db fsfreeze|-f 180?, side fsfreeze -u 30"),
            (both, "session, db hold 0"),
        ] {
            assert_eq!(read(&annotations).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_mistake_is_named_and_the_command_is_not_quoted() {
        let (good, long) = (
            r#"["hunter2"]"#,
            format!("[\"{}\"]", "hunter2".repeat(3000)),
        );
        for (prefix, pairs, expected) in [
            (
                OWN,
                &[("before", "login hunter2")][..],
                "before is no JSON array",
            ),
            (
                OWN,
                &[("before", r#""hunter2""#)],
                "before is no JSON array",
            ),
            (OWN, &[("after", "['hunter2']")], "line 1, column 2"),
            (OWN, &[("after", "[]")], "after names no program"),
            (OWN, &[("after", &long)], "longer than 16384 bytes"),
            (OWN, &[("befor", good)], "befor is none of before, after"),
            (OWN, &[("container", "db")], "container needs before"),
            (
                OWN,
                &[("after", good), ("session", good)],
                "cannot stand beside",
            ),
            (
                OWN,
                &[("after", good), ("container", "init")],
                "are db, tools, side",
            ),
            (
                VELERO_PRE,
                &[("command", "[hunter2]")],
                "command is no JSON array",
            ),
        ] {
            let error = read(&keyed(prefix, pairs)).unwrap_err();
            assert!(
                error.contains(expected) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
