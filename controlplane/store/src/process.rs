//! The clock, randomness and tasks of one control plane. Nothing else reads the system's clock or
//! random numbers, so that a simulation can supply both.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::clock::Clock;
use crate::retry::WorkerStatus;

/// How often a control plane reports, looks at the others, and runs its workers.
pub const TICK: Duration = Duration::from_secs(1);

/// One run of a control plane.
pub struct Process {
    /// Names this run. It is never read from a file, so no copy of a folder or a machine has it.
    pub member: u64,
    /// Most callers want [`Self::now`] or [`Self::earliest_now`].
    pub clock: Clock,
    /// Which background tasks are failing.
    pub workers: WorkerStatus,
    random: Mutex<StdRng>,
    ended: CancellationToken,
}

impl Process {
    /// With the system's clock, and a generator that the system has seeded.
    pub fn real() -> Arc<Self> {
        Self::new(Timestamp::now, StdRng::from_rng(&mut rand::rng()))
    }

    /// With a given wall clock and generator, as in a test or a simulation.
    pub fn new(
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
        mut random: StdRng,
    ) -> Arc<Self> {
        Arc::new(Self {
            member: random.random(),
            clock: Clock::new(clock),
            workers: WorkerStatus::default(),
            random: Mutex::new(random),
            ended: CancellationToken::new(),
        })
    }

    /// The time with which to stamp and to judge. If the clock has jumped, it errs on the late side.
    pub fn now(&self) -> Timestamp {
        self.clock.read().latest()
    }

    /// The time that a step must have reached if it cannot be undone. It errs on the early side.
    pub fn earliest_now(&self) -> Timestamp {
        self.clock.read().earliest()
    }

    /// Draws from a cryptographic generator.
    pub fn draw<T>(&self, draw: impl FnOnce(&mut StdRng) -> T) -> T {
        draw(&mut self.random.lock())
    }

    /// A name for one write, which no other write has.
    pub fn request_id(&self) -> String {
        format!("{:024x}", self.draw(|random| random.random::<u128>()) >> 32)
    }

    /// Runs a task until it or the process ends. What it logs has the span of whoever started it.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.spawn_boxed(Box::pin(task))
    }

    /// Boxed, so that Tokio's code for a task is compiled once for each `T`, and not for each caller.
    fn spawn_boxed<T: Send + 'static>(&self, task: BoxFuture<'static, T>) -> JoinHandle<Option<T>> {
        let (ended, task) = (self.ended.clone(), task.in_current_span());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = ended.cancelled() => None,
                done = task => Some(done),
            }
        })
    }

    /// Stops every task where it stands, as a crash would.
    pub fn end(&self) {
        self.ended.cancel();
    }
}
