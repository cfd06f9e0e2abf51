//! The threads that own the connections. The API bounds its calls, and so these queues.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use atalho_store::StoreError;
use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use crate::sql;

/// Bounds how long the first write of a transaction waits for the last.
const WRITES_PER_COMMIT_MAX: usize = 1024;
/// Only a restore, or an import that has the store to itself, writes so many at once.
const BULK_ROWS: u64 = 900;
/// While many callers write at once, a transaction waits for as long as more keep coming, up to a limit.
/// A commit and what follows it cost as much as two creates.
const CROWD: usize = 4;
const CROWD_LASTS: Duration = Duration::from_millis(20);
const GATHERING_STEP: Duration = Duration::from_micros(400);
const GATHERING_MAX: Duration = Duration::from_millis(4);
const READERS_MAX: usize = 4;
const BULK_LASTS: Duration = Duration::from_secs(2);

/// A thread and its queue. Dropping it waits until the thread has closed its connection.
struct Thread<Job> {
    jobs: Option<mpsc::Sender<Job>>,
    handle: Option<JoinHandle<()>>,
}

impl<Job: Send + 'static> Thread<Job> {
    fn start(name: &str, work: impl FnOnce(Receiver<Job>) + Send + 'static) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let handle = thread::Builder::new().name(name.into()).spawn(move || work(queue))?;
        Ok(Self { jobs: Some(jobs), handle: Some(handle) })
    }

    async fn ask<T>(
        &self,
        job: Job,
        answer: oneshot::Receiver<Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        // If the job cannot be sent it is dropped, and with it the way to answer.
        drop(self.jobs.as_ref().map(|jobs| jobs.send(job)));
        answer
            .await
            .unwrap_or_else(|_| Err(StoreError::Unavailable("SQLite's thread has stopped".into())))
    }
}

impl<Job> Drop for Thread<Job> {
    fn drop(&mut self) {
        self.jobs = None;
        drop(self.handle.take().map(JoinHandle::join));
    }
}

pub(crate) fn failure(error: &rusqlite::Error) -> StoreError {
    StoreError::Unavailable(format!("SQLite: {error}"))
}

type Task = Box<dyn FnOnce(&Connection) + Send>;

fn task<T: Send + 'static>(
    work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> (Task, oneshot::Receiver<Result<T, StoreError>>) {
    let (reply, answer) = oneshot::channel();
    (Box::new(move |db| drop(reply.send(work(db).map_err(|e| failure(&e))))), answer)
}

/// One for each core, so that a scan holds no other read up.
pub(crate) struct Readers {
    /// Each read holds a clone of its thread's `Arc`, which so counts them.
    threads: Vec<(Thread<Task>, Arc<()>)>,
    /// The first is in a transaction, and does every read.
    is_held: AtomicBool,
}

impl Readers {
    pub(crate) fn start(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let mut threads = Vec::new();
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(READERS_MAX) {
            let db = sql::connect_to_read(path)?;
            let read = move |jobs: Receiver<Task>| jobs.iter().for_each(|job| job(&db));
            threads.push((Thread::start("sqlite-read", read)?, Arc::default()));
        }
        Ok(Self { threads, is_held: AtomicBool::new(false) })
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let usable = if self.is_held.load(Relaxed) { &self.threads[..1] } else { &self.threads };
        let least_busy = usable.iter().min_by_key(|(_, reads)| Arc::strong_count(reads));
        let (thread, reads) = least_busy.unwrap_or(&self.threads[0]);
        let (_counted, (task, answer)) = (reads.clone(), task(read));
        thread.ask(task, answer).await
    }

    pub(crate) async fn hold_this_moment(&self) -> Result<(), StoreError> {
        self.is_held.store(true, Relaxed);
        self.run(|db| db.execute_batch("BEGIN; PRAGMA schema_version;")).await
    }
}

/// How a transaction ended.
#[derive(Clone)]
enum Commit {
    Done,
    Undone(StoreError),
    /// The disk failed while committing, so a restart might find the writes there.
    Uncertain(StoreError),
}

/// Runs in a transaction, unless none could be had, and returns the way to answer its caller.
type Write = Box<dyn FnOnce(Option<&Connection>) -> Box<dyn FnOnce(Commit)> + Send>;

enum Job {
    Write(Write),
    /// Runs outside any transaction.
    Alone(Task),
}

pub(crate) struct Writer(Thread<Job>);

impl Writer {
    pub(crate) fn start(db: Connection) -> io::Result<Self> {
        Thread::start("sqlite-write", move |jobs| write_forever(&db, &jobs)).map(Self)
    }

    /// The outer error means that the write failed, and the inner that nobody knows.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<Result<T, StoreError>, StoreError> {
        let (reply, answer) = oneshot::channel();
        let job: Write = Box::new(move |db| {
            let written = db.map(write);
            Box::new(move |commit| {
                drop(reply.send(match (written, commit) {
                    (Some(Err(error)), _) => Err(failure(&error)),
                    (Some(Ok(value)), Commit::Done) => Ok(Ok(value)),
                    (_, Commit::Uncertain(error)) => Ok(Err(error)),
                    (_, Commit::Undone(error)) => Err(error),
                    (None, Commit::Done) => {
                        unreachable!("a write is skipped only in a failed transaction")
                    }
                }));
            })
        });
        self.0.ask(Job::Write(job), answer).await
    }

    /// For what SQLite does not allow in a transaction.
    pub(crate) async fn run_alone<T: Send + 'static>(
        &self,
        work: fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let (task, answer) = task(work);
        self.0.ask(Job::Alone(task), answer).await
    }
}

fn write_forever(db: &Connection, jobs: &Receiver<Job>) {
    let (mut bulk_until, mut crowded_until) = (Instant::now(), Instant::now());
    let mut is_bulk = false;
    for first in jobs {
        let (mut writes, mut alone) = (Vec::new(), Vec::new());
        for job in gather(first, jobs, !is_bulk && Instant::now() < crowded_until) {
            match job {
                Job::Write(write) => writes.push(write),
                Job::Alone(task) => alone.push(task),
            }
        }
        if writes.len() >= CROWD {
            crowded_until = Instant::now() + CROWD_LASTS;
        }
        let rows_before = db.total_changes();
        transact(db, writes.into_iter());
        if db.total_changes().wrapping_sub(rows_before) >= BULK_ROWS {
            bulk_until = Instant::now() + BULK_LASTS;
        }
        let wants_bulk = Instant::now() < bulk_until;
        if is_bulk != wants_bulk && sql::pace_checkpoints(db, wants_bulk).is_ok() {
            is_bulk = wants_bulk;
        }
        alone.into_iter().for_each(|task| task(db));
    }
}

/// It sleeps rather than waits, so that no caller pays for waking it.
fn gather(first: Job, jobs: &Receiver<Job>, is_crowded: bool) -> Vec<Job> {
    let (began, mut all) = (Instant::now(), vec![first]);
    loop {
        if is_crowded {
            thread::sleep(GATHERING_STEP);
        }
        let before = all.len();
        all.extend(jobs.try_iter().take(WRITES_PER_COMMIT_MAX - before));
        if !is_crowded || all.len() <= before + 1 || began.elapsed() >= GATHERING_MAX {
            return all;
        }
    }
}

fn transact(db: &Connection, jobs: impl Iterator<Item = Write>) {
    let run = |statement| db.prepare_cached(statement)?.execute([]);
    let begun = run("BEGIN IMMEDIATE");
    // Some failures, a full disk among them, make SQLite undo the whole transaction by itself.
    let open = || begun.is_ok() && !db.is_autocommit();
    let answers: Vec<_> = jobs.map(|job| job(open().then_some(db))).collect();
    let undone =
        || StoreError::Unavailable("SQLite undid the transaction; its disk may be full".into());
    let commit = match &begun {
        Err(error) => Commit::Undone(failure(error)),
        Ok(_) if !open() => Commit::Undone(undone()),
        Ok(_) => match run("COMMIT") {
            Ok(_) => Commit::Done,
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => {
                Commit::Undone(failure(&error))
            }
            Err(error) => Commit::Uncertain(failure(&error)),
        },
    };
    if !db.is_autocommit() {
        // If this fails too, the next BEGIN says so.
        drop(run("ROLLBACK"));
    }
    answers.into_iter().for_each(|answer| answer(commit.clone()));
}
