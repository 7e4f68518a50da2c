//! Child processes and scratch folders that never outlive the test process.
//!
//! No destructor runs after Ctrl-C or SIGKILL. So every child joins one process group, and a shell
//! outside it waits for its standard input to close, which the kernel does however we end. The
//! shell then kills the group and removes the folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Pid;
pub use rustix::process::Signal;
use tempfile::TempDir;

use crate::wait::eventually;

/// A command that runs when this value is dropped or the test process ends, even by SIGKILL.
pub struct Cleanup(Child);

impl Cleanup {
    /// Arranges for the program and arguments in `command` to run.
    pub fn new<S: AsRef<OsStr>>(command: impl IntoIterator<Item = S>) -> Self {
        let child = Command::new("sh")
            .args([
                "-c",
                r#"trap '' HUP INT TERM; read -r _; exec "$@""#,
                "cleanup",
            ])
            .args(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(child.expect("start sh"))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // `wait` closes standard input first, which is the shell's cue.
        let _ = self.0.wait();
    }
}

struct Janitor {
    group: i32,
    root: PathBuf,
    _shells: [Cleanup; 2],
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    // A dying process may still create a file while the folder is being removed.
    const SWEEP: &str =
        r#"kill -s KILL -- "-$1"; for _ in 1 2 3; do rm -rf -- "$2"; sleep 0.3; done"#;
    let mut builder = tempfile::Builder::new();
    builder.prefix("holdkeeper-e2e-");
    let root = builder
        .tempdir_in(memory_file_system())
        .or_else(|_| builder.tempdir());
    let root = root.expect("create a scratch folder").keep();
    // The group exists for as long as its leader does.
    let leader = Cleanup::new(["true"]);
    let group = leader.0.id().cast_signed();
    let sweeper = Cleanup::new([
        "sh",
        "-c",
        SWEEP,
        "sweep",
        &group.to_string(),
        &root.to_string_lossy(),
    ]);
    Janitor {
        group,
        root,
        _shells: [leader, sweeper],
    }
});

/// `/dev/shm`, unless it is as small as in a default container or forbids running scripts.
fn memory_file_system() -> PathBuf {
    let mounts = fs::read_to_string("/proc/mounts").unwrap_or_default();
    let options = mounts.lines().rfind(|line| line.contains(" /dev/shm "));
    let usable = options.is_some_and(|options| {
        let size = options
            .split([',', ' '])
            .find_map(|option| option.strip_prefix("size=")?.strip_suffix('k'));
        let roomy = size
            .and_then(|kib| kib.parse::<u64>().ok())
            .is_none_or(|kib| kib >= 1 << 20);
        roomy && !options.contains("noexec")
    });
    if usable {
        "/dev/shm".into()
    } else {
        std::env::temp_dir()
    }
}

/// A new folder, in memory if possible, that goes when dropped or when the test process ends.
pub fn scratch_dir() -> TempDir {
    tempfile::tempdir_in(&JANITOR.root).expect("create a scratch folder")
}

/// A loopback port that is free now. It lies below the range that the kernel hands to outgoing
/// connections, which could otherwise take it first.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .take(1000)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("find a free loopback port")
}

/// A child process, killed when dropped or when the test process ends.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    /// Nanoseconds by thread, as last seen. The kernel forgets a thread that has ended.
    cpu_times: Mutex<BTreeMap<PathBuf, u64>>,
    dir: TempDir,
}

impl Process {
    /// Starts `command` with no input, and keeps what it prints.
    pub fn spawn(command: &mut Command) -> Self {
        let dir = scratch_dir();
        let file = |name| File::create(dir.path().join(name)).expect("create a log file");
        let name = Path::new(command.get_program())
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let child = command
            .stdin(Stdio::null())
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .process_group(JANITOR.group)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name,
            child: Mutex::new(child),
            cpu_times: Mutex::default(),
            dir,
        }
    }

    /// Runs `command` to its end.
    #[track_caller]
    pub fn run(command: &mut Command) -> Output {
        Self::spawn(command).wait()
    }

    /// The process ID.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// The most memory that has been resident, in MiB, the program's code included.
    #[track_caller]
    pub fn peak_memory(&self) -> f64 {
        self.memory("VmHWM:")
    }

    /// The memory that is resident now, in MiB.
    #[track_caller]
    pub fn resident_memory(&self) -> f64 {
        self.memory("VmRSS:")
    }

    #[track_caller]
    fn memory(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()));
        let kib = status.ok().and_then(|status| {
            let (_, rest) = status.split_once(field)?;
            rest.split_whitespace().next()?.parse::<f64>().ok()
        });
        kib.unwrap_or_else(|| panic!("it has ended\n{}", self.tail(30))) / 1024.0
    }

    /// The CPU time of its threads so far, from the scheduler's own count. An idle thread ends after
    /// ten seconds, and only what was seen of it counts.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).expect("list threads");
        let mut times = self.cpu_times.lock();
        times.extend(threads.filter_map(|thread| {
            let path = thread.ok()?.path();
            let stat = fs::read_to_string(path.join("schedstat")).ok()?;
            Some((path, stat.split_whitespace().next()?.parse().ok()?))
        }));
        Duration::from_nanos(times.values().sum())
    }

    /// Sends a signal, unless the process has ended and its ID may be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            let _ = rustix::process::kill_process(Pid::from_child(&child), signal);
        }
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// How the process ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child
            .lock()
            .try_wait()
            .expect("ask for a child's status")
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn wait(&self) -> Output {
        let status = eventually(&format!("{} exits", self.name), || {
            self.exit_status().ok_or_else(|| self.tail(20))
        });
        Output {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// The process's state and the last lines of its standard error, for a failure's message.
    pub fn tail(&self, lines: usize) -> String {
        let state = self
            .exit_status()
            .map_or_else(|| "running".to_owned(), |status| status.to_string());
        let log = self.stderr();
        let all: Vec<_> = log.lines().collect();
        format!(
            "--- {} ({state}) ---\n{}",
            self.name,
            all[all.len().saturating_sub(lines)..].join("\n")
        )
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.path().join(name)).unwrap_or_default())
            .into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a finished process left.
#[derive(Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Asserts that the process exited 0, and returns its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "expected success, got {self}");
        self.stdout
    }

    /// Asserts that the process did not exit 0, and returns its standard error.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "expected a failure, got {self}");
        self.stderr
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\n--- stdout ---\n{}\n--- stderr ---\n{}",
            self.status, self.stdout, self.stderr
        )
    }
}
