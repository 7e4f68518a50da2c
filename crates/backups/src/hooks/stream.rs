//! One exec of a hook, and what it has shown so far.

use std::mem::discriminant;

use holdkeeper_api::{Key, truncate};
use holdkeeper_runtime::{Client, Error, Exec, ExecEnd, ExecEvent};

use super::guard::GuardLine;

/// The most that is kept of what a session prints after its release.
const MAX_OUTPUT_BYTES: usize = 16 * 1024;
/// A command that prints more than this is no longer read.
const MAX_PRINTED_BYTES: usize = 8 << 20;
/// Longer than any line of the protocol.
const MAX_LINE_BYTES: usize = 64;

/// What an exec runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Guard,
    /// A session without the guard.
    Session,
    /// A command that reads nothing, and whose output means nothing.
    Plain,
}

pub struct Stream {
    exec: Exec,
    pub seen: Seen,
}

pub struct Seen {
    program: Program,
    /// In order, and each only once.
    lines: Vec<GuardLine>,
    partial_stdout: Vec<u8>,
    partial_stderr: Vec<u8>,
    printed: usize,
    /// `Some` once the release has been sent.
    output: Option<Vec<u8>>,
    end: Option<ExecEnd>,
}

impl Stream {
    pub async fn open(
        client: &Client,
        (pod, container): (&Key, &str),
        words: &[String],
        program: Program,
    ) -> Result<Self, Error> {
        let has_stdin = program != Program::Plain;
        let exec = client.exec(pod, container, words, has_stdin).await?;
        let seen = Seen::new(program);
        Ok(Self { exec, seen })
    }

    pub async fn go(&mut self) {
        self.exec.send_line("go").await;
    }

    pub async fn release(&mut self) {
        self.seen.output = Some(Vec::new());
        self.exec.send_line("release").await;
    }

    /// Reads until `enough` holds or the stream is over. Nothing is lost if the future is dropped.
    pub async fn until(&mut self, enough: fn(&Seen) -> bool) -> &Seen {
        while !enough(&self.seen) && !self.seen.is_over() {
            let event = self.exec.next().await;
            self.seen.add(event);
        }
        &self.seen
    }
}

impl Seen {
    fn new(program: Program) -> Self {
        Self {
            program,
            lines: Vec::new(),
            partial_stdout: Vec::new(),
            partial_stderr: Vec::new(),
            printed: 0,
            output: None,
            end: None,
        }
    }

    fn add(&mut self, event: ExecEvent) {
        let lines = match event {
            ExecEvent::Stdout(bytes) => {
                self.printed += bytes.len();
                if let Some(output) = &mut self.output {
                    output.extend(bytes.iter().take(MAX_OUTPUT_BYTES - output.len()));
                }
                // A session shares this stream, and may say only that it is ready.
                let mut lines = complete_lines(&mut self.partial_stdout, &bytes);
                lines.retain(|line| *line == GuardLine::Ready && self.program != Program::Plain);
                lines
            }
            ExecEvent::Stderr(bytes) => {
                self.printed += bytes.len();
                let mut lines = complete_lines(&mut self.partial_stderr, &bytes);
                lines.retain(|_| self.program == Program::Guard);
                lines
            }
            ExecEvent::Ended(end) => return self.end = Some(end),
            _ => return,
        };
        for line in lines {
            let is_alike = |other: &GuardLine| discriminant(other) == discriminant(&line);
            if !self.lines.iter().any(is_alike) {
                self.lines.push(line);
            }
        }
    }

    pub fn has(&self, line: GuardLine) -> bool {
        self.lines.contains(&line)
    }

    pub fn end(&self) -> Option<ExecEnd> {
        self.end
    }

    /// Whether nothing more will be read.
    pub fn is_over(&self) -> bool {
        self.end.is_some() || self.printed > MAX_PRINTED_BYTES
    }

    /// Whether the guard or the session has given the hold up.
    pub fn is_interrupted(&self) -> bool {
        let is_progress = |line: &GuardLine| matches!(line, GuardLine::Started | GuardLine::Ready);
        !self.lines.iter().all(is_progress)
    }

    /// The exit code of `before`, if it failed.
    pub fn failed_code(&self) -> Option<i32> {
        self.lines.iter().find_map(|line| match line {
            GuardLine::Failed(code) => Some(*code),
            _ => None,
        })
    }

    /// The exit code of the last command: under the guard, that of `after` or of the session.
    pub fn exit_code(&self) -> Option<i32> {
        match (self.program, self.end) {
            (Program::Guard, _) => self.lines.iter().find_map(|line| match line {
                GuardLine::Ended(code) => Some(*code),
                _ => None,
            }),
            (_, Some(ExecEnd::Exited(code))) => Some(code),
            _ => None,
        }
    }

    /// Whether the hold lasted until its release, and ended well.
    pub fn is_clean_release(&self) -> bool {
        let mut lines = self.lines.clone();
        // It may come on the other stream, and so in any order.
        lines.retain(|line| *line != GuardLine::Ready);
        let expected = [GuardLine::Started, GuardLine::Released, GuardLine::Ended(0)];
        (self.program != Program::Guard || lines == expected)
            && self.end == Some(ExecEnd::Exited(0))
    }

    /// What became of the command, as a verb phrase.
    pub fn describe_end(&self) -> String {
        match (self.exit_code().filter(|code| *code != 0), self.end) {
            (Some(code), _) => format!("exited with {code}"),
            _ if self.printed > MAX_PRINTED_BYTES => {
                format!("printed more than {} MiB", MAX_PRINTED_BYTES >> 20)
            }
            (_, Some(ExecEnd::Lost)) => "lost its stream without a status".to_owned(),
            (_, Some(ExecEnd::NotFound)) => "names a program that the container lacks".to_owned(),
            (_, Some(ExecEnd::Exited(code))) if code != 0 => {
                format!("lost its guard, which exited with {code}")
            }
            (_, Some(ExecEnd::Failed)) => "was failed by the container runtime".to_owned(),
            _ if self.is_interrupted() || self.end.is_some() => {
                "ended before its release".to_owned()
            }
            _ => "did not end in time".to_owned(),
        }
    }

    /// What a session printed after its release.
    pub fn output(&self) -> Option<String> {
        let output = self.output.as_ref().filter(|output| !output.is_empty())?;
        Some(truncate(
            String::from_utf8_lossy(output).into_owned(),
            MAX_OUTPUT_BYTES,
        ))
    }
}

/// The protocol's lines that `bytes` completes. `partial` keeps the start of an unfinished one.
fn complete_lines(partial: &mut Vec<u8>, bytes: &[u8]) -> Vec<GuardLine> {
    let mut lines = Vec::new();
    for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
        partial.extend(piece.iter().take(MAX_LINE_BYTES - partial.len()));
        if piece.ends_with(b"\n") {
            lines.extend(GuardLine::parse(&String::from_utf8_lossy(partial)));
            partial.clear();
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard_says(lines: &str, end: ExecEnd) -> Seen {
        let mut seen = Seen::new(Program::Guard);
        for line in lines.split(',') {
            for byte in format!("holdkeeper: {line}\n").bytes() {
                seen.add(ExecEvent::Stderr(vec![byte].into()));
            }
        }
        seen.add(ExecEvent::Ended(end));
        seen
    }

    #[test]
    fn a_release_is_clean_only_if_it_came_first_and_all_ended_well() {
        let (good, exited) = ("started,ready,released,ended 0", ExecEnd::Exited(0));
        assert!(guard_says(good, exited).is_clean_release());
        for (lines, end) in [
            (good, ExecEnd::Lost),
            (good, ExecEnd::Exited(137)),
            ("started,ready,released", exited),
            ("started,ready,released,ended 1", exited),
            ("started,ready,expired,ended 0", exited),
            ("started,ready,aborted,ended 0", exited),
            ("started,ready,ended 0,released", exited),
            ("started,ready,released,expired,ended 0", exited),
        ] {
            assert!(!guard_says(lines, end).is_clean_release(), "{lines}");
        }
    }

    #[test]
    fn a_session_cannot_speak_for_the_guard_nor_print_without_end() {
        let mut seen = Seen::new(Program::Guard);
        seen.add(ExecEvent::Stdout(
            "noise\nholdkeeper: ready\r\nholdkeeper: released\n".into(),
        ));
        assert_eq!(seen.lines, [GuardLine::Ready]);
        seen.output = Some(Vec::new());
        let mut chunks = 0;
        while !seen.is_over() {
            seen.add(ExecEvent::Stdout(vec![b'x'; 1 << 20].into()));
            chunks += 1;
        }
        assert_eq!((chunks, seen.output().unwrap().len()), (8, 16 * 1024));
        assert_eq!(seen.partial_stdout.len(), MAX_LINE_BYTES);
    }
}
