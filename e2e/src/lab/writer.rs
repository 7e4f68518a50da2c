//! Writes rows to a database without pause, and records which of them it acknowledged.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::database::{Connection, Database};
use crate::wait::eventually;

/// Between two rows, so that an emulated CPU has time for its kubelet.
const PACE: Duration = Duration::from_millis(100);

/// One attempt to insert a row. Its place in the record is the row's key.
#[derive(Clone, Copy)]
pub struct Attempt {
    value: i64,
    /// When it began.
    pub began: Instant,
    /// When the server acknowledged the commit. Without that the row may exist or not.
    pub acknowledged: Option<Instant>,
}

/// A client that inserts rows into a table of its own, and connects again after any failure.
pub struct Writer {
    table: &'static str,
    attempts: Arc<Mutex<Vec<Attempt>>>,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// What a writer did.
pub struct Record {
    table: &'static str,
    /// In order.
    pub attempts: Vec<Attempt>,
}

impl Writer {
    /// Creates a table with the columns `key` and `value`, and returns once it has a row.
    #[track_caller]
    pub fn start(database: &Database, table: &'static str) -> Self {
        database.query(&format!(
            "CREATE TABLE IF NOT EXISTS {table} (key bigint PRIMARY KEY, value bigint NOT NULL)"
        ));
        let attempts = Arc::<Mutex<Vec<Attempt>>>::default();
        let stopping = Arc::<AtomicBool>::default();
        let thread = thread::spawn({
            let (database, attempts, stopping) =
                (database.clone(), attempts.clone(), stopping.clone());
            move || {
                let mut connection = None;
                while !stopping.load(Ordering::SeqCst) {
                    let key = attempts.lock().len();
                    let attempt = insert(&database, &mut connection, table, key);
                    attempts.lock().push(attempt);
                    thread::sleep(PACE);
                }
            }
        });
        let writer = Self {
            table,
            attempts,
            stopping,
            thread: Some(thread),
        };
        writer.wait_writing();
        writer
    }

    /// Waits until ten rows that are begun from now on have been acknowledged.
    #[track_caller]
    pub fn wait_writing(&self) {
        let now = Instant::now();
        eventually(&format!("rows are written to {}", self.table), || {
            self.record().acknowledged_since(now) >= 10
        });
    }

    /// The attempts that have ended so far.
    pub fn record(&self) -> Record {
        Record {
            table: self.table,
            attempts: self.attempts.lock().clone(),
        }
    }

    /// Stops it, and returns all its attempts.
    pub fn stop(mut self) -> Record {
        assert!(self.finish(), "the writer panicked");
        self.record()
    }

    fn finish(&mut self) -> bool {
        self.stopping.store(true, Ordering::SeqCst);
        self.thread
            .take()
            .is_none_or(|thread| thread.join().is_ok())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.finish();
    }
}

fn insert(
    database: &Database,
    connection: &mut Option<Connection>,
    table: &str,
    key: usize,
) -> Attempt {
    let (began, value) = (Instant::now(), fastrand::i64(0..));
    let statement = format!("INSERT INTO {table} VALUES ({key}, {value})");
    *connection = connection
        .take()
        .or_else(|| database.connect().ok())
        .filter(|connection| connection.query(&statement).is_ok());
    Attempt {
        value,
        began,
        acknowledged: connection.is_some().then(Instant::now),
    }
}

impl Record {
    /// How many rows were acknowledged.
    pub fn acknowledged(&self) -> usize {
        self.attempts.len() - self.failed()
    }

    /// How many attempts were not.
    pub fn failed(&self) -> usize {
        self.count(|attempt| attempt.acknowledged.is_none())
    }

    /// How many rows were begun after `moment`, and acknowledged.
    pub fn acknowledged_since(&self, moment: Instant) -> usize {
        self.count(|attempt| attempt.began > moment && attempt.acknowledged.is_some())
    }

    /// How many attempts pass `check`.
    pub fn count(&self, check: impl Fn(&Attempt) -> bool) -> usize {
        self.attempts
            .iter()
            .filter(|attempt| check(attempt))
            .count()
    }

    /// The longest time between two acknowledgements.
    pub fn longest_pause(&self) -> Duration {
        let times: Vec<_> = self
            .attempts
            .iter()
            .filter_map(|attempt| attempt.acknowledged)
            .collect();
        times
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .max()
            .unwrap_or_default()
    }

    /// Compares the record with the table in `database`. Fails if that has a row which was never written.
    #[track_caller]
    pub fn compare(&self, database: &Database) -> Comparison {
        self.compare_rows(database, "true")
    }

    /// [`Self::compare`] for a writer that has not stopped. Rows of later attempts are ignored.
    #[track_caller]
    pub fn compare_so_far(&self, database: &Database) -> Comparison {
        self.compare_rows(database, &format!("key < {}", self.attempts.len()))
    }

    #[track_caller]
    fn compare_rows(&self, database: &Database, condition: &str) -> Comparison {
        let table = self.table;
        let rows = database.query(&format!("SELECT key, value FROM {table} WHERE {condition}"));
        let mut rows: HashMap<i64, i64> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let mut comparison = Comparison::default();
        for (key, attempt) in (0..).zip(&self.attempts) {
            if let Some(value) = rows.remove(&key) {
                assert_eq!(value, attempt.value, "row {key} has changed");
                comparison.stored.push(*attempt);
            } else if attempt.acknowledged.is_some() {
                comparison.lost.push(*attempt);
            }
        }
        assert!(rows.is_empty(), "these rows were never written: {rows:?}");
        comparison
    }
}

/// A [`Record`] beside what a database holds.
#[derive(Default)]
pub struct Comparison {
    /// The attempts whose rows it holds.
    pub stored: Vec<Attempt>,
    /// The acknowledged attempts whose rows it lacks.
    pub lost: Vec<Attempt>,
}
