//! Runs the guard in each of dash, bash and BusyBox's ash that this machine has.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::{fs, thread};

use tempfile::TempDir;

use super::GuardLine::{Aborted, Ended, Expired, Failed, Ready, Released, Started};
use super::*;

const LONG: Duration = Duration::from_mins(1);
const SHORT: Duration = Duration::from_secs(3);
const FREEZE: &str = "echo frozen >>log";
const THAW: &str = "echo thawed >>log";
const SESSION: &str = "echo frozen >>log; read -r line; echo \"thawed $line\" >>log; printf label";

struct Guard {
    process: Child,
    lines: Lines<BufReader<ChildStderr>>,
    dir: TempDir,
}

impl Guard {
    fn start(shell: &[&str], command: &[String]) -> Self {
        let dir = TempDir::new().unwrap();
        let mut process = Command::new(shell[0])
            .args(&shell[1..])
            .args(&command[1..])
            .current_dir(&dir)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut guard = Self {
            process,
            lines,
            dir,
        };
        guard.expect(&[Started]);
        guard
    }

    fn send(&mut self, line: &str) -> &mut Self {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
        self
    }

    fn hang_up(&mut self) -> &mut Self {
        self.process.stdin = None;
        self
    }

    fn signal(&mut self, signal: &str) -> &mut Self {
        let kill = format!("kill -{signal} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        self
    }

    #[track_caller]
    fn expect(&mut self, expected: &[GuardLine]) -> &mut Self {
        let lines = self.lines.by_ref().take(expected.len());
        let lines: Vec<_> = lines
            .map(|line| GuardLine::parse(&line.unwrap()).unwrap())
            .collect();
        assert_eq!(lines, expected);
        self
    }

    /// Waits for the guard to exit, and returns what the commands logged and printed.
    fn finish(&mut self) -> String {
        let mut printed = String::new();
        let mut stdout = self.process.stdout.take().unwrap();
        stdout.read_to_string(&mut printed).unwrap();
        // `wait` would close its standard input.
        let _stdin = self.process.stdin.take();
        self.process.wait().unwrap();
        fs::read_to_string(self.dir.path().join("log")).unwrap_or_default() + &printed
    }
}

fn script(text: &str) -> Vec<String> {
    ["sh", "-c", text].map(str::to_owned).into()
}

fn in_each_shell(command: &[String], play: impl Fn(&mut Guard) + Sync) {
    let shells: [&[&str]; 3] = [&["sh"], &["bash", "--posix"], &["busybox", "sh"]];
    let exists = |shell: &&[&str]| Command::new(shell[0]).arg("--help").output().is_ok();
    thread::scope(|scope| {
        for shell in shells.into_iter().filter(exists) {
            let thread = thread::Builder::new().name(shell[0].to_owned());
            let play = || play(&mut Guard::start(shell, command));
            thread.spawn_scoped(scope, play).unwrap();
        }
    });
}

fn pair(limit: Duration, before: &str) -> Vec<String> {
    for_pair(limit, &script(before), &script(THAW))
}

#[test]
fn words_reach_the_commands_as_they_are() {
    let print = |words: &[&str]| {
        let words = words.iter().map(|&word| word.to_owned());
        let mut command = script(r#"printf '[%s]' "$@" >>log"#);
        command.extend(["print".to_owned()].into_iter().chain(words));
        command
    };
    let (before, after) = (print(&["a b", "$(touch x)", ""]), print(&["*", "'\n"]));
    in_each_shell(&for_pair(LONG, &before, &after), |guard| {
        guard.send("go").expect(&[Ready]);
        guard.send("release").expect(&[Released, Ended(0)]);
        assert_eq!(guard.finish(), "[a b][$(touch x)][][*]['\n]");
    });
}

#[test]
fn after_runs_once_on_every_way_out() {
    let ends = |limit, before, play: fn(&mut Guard) -> &mut Guard| {
        in_each_shell(&pair(limit, before), |guard| {
            play(guard.send("go")).expect(&[Ended(0)]);
            assert_eq!(guard.finish(), "frozen\nthawed\n");
        });
    };
    ends(LONG, FREEZE, |it| {
        it.expect(&[Ready]).hang_up().expect(&[Aborted])
    });
    ends(LONG, FREEZE, |it| {
        it.expect(&[Ready]).signal("TERM").expect(&[Aborted])
    });
    ends(LONG, FREEZE, |it| {
        it.expect(&[Ready])
            .signal("HUP")
            .send("release")
            .expect(&[Released])
    });
    ends(LONG, "echo frozen >>log; exit 3", |it| {
        it.expect(&[Failed(3)])
    });
    ends(SHORT, FREEZE, |it| it.expect(&[Ready, Expired]));
}

#[test]
fn a_before_that_hangs_is_ended_before_after_runs() {
    // Each would freeze again after the thaw, if it were left running.
    let outlast = "until grep -q thawed log; do sleep 0.1; done; echo frozen >>log";
    for before in [
        format!("{FREEZE}; ({outlast}) & wait"),
        format!("trap '' TERM; {FREEZE}; {outlast}"),
    ] {
        let after = script(&format!("{THAW}; sleep 0.5"));
        in_each_shell(&for_pair(SHORT, &script(&before), &after), |guard| {
            guard.send("go").expect(&[Expired, Ended(0)]);
            assert_eq!(guard.finish(), "frozen\nthawed\n");
        });
    }
}

#[test]
fn nothing_runs_without_the_line_go() {
    in_each_shell(&pair(SHORT, FREEZE), |guard| {
        assert_eq!(guard.expect(&[Expired]).finish(), "");
    });
    in_each_shell(&pair(LONG, FREEZE), |guard| {
        assert_eq!(guard.send("release").expect(&[Aborted]).finish(), "");
    });
}

#[test]
fn a_session_gets_its_line_or_loses_its_input_and_then_its_life() {
    in_each_shell(&for_session(LONG, &script(SESSION)), |guard| {
        guard
            .send("go")
            .send("release")
            .expect(&[Released, Ended(0)]);
        assert_eq!(guard.finish(), "frozen\nthawed release\nlabel");
    });
    in_each_shell(&for_session(SHORT, &script(SESSION)), |guard| {
        guard.send("go").expect(&[Expired, Ended(0)]);
        assert_eq!(guard.finish(), "frozen\nthawed \nlabel");
    });
    let deaf = script("trap '' TERM; sleep 60; echo survived >>log");
    in_each_shell(&for_session(SHORT, &deaf), |guard| {
        assert_eq!(guard.send("go").expect(&[Expired]).finish(), "");
    });
}
