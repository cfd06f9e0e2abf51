//! The calendar, chance and tasks of one control plane. Nothing else reads the system's clock or
//! random numbers, so that a simulation can supply both.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_store::StoreError;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// How often a control plane reports, looks at the others, and does its chores.
pub(crate) const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Process {
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    random: Mutex<StdRng>,
    ended: CancellationToken,
}

impl Process {
    pub(crate) fn real() -> Arc<Self> {
        Self::new(Timestamp::now, StdRng::from_rng(&mut rand::rng()))
    }

    pub(crate) fn new(
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
        random: StdRng,
    ) -> Arc<Self> {
        let ended = CancellationToken::new();
        Arc::new(Self { clock: Box::new(clock), random: Mutex::new(random), ended })
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Draws from a cryptographic generator.
    pub(crate) fn draw<T>(&self, draw: impl FnOnce(&mut StdRng) -> T) -> T {
        draw(&mut self.random.lock())
    }

    /// A name for one write, which no other write has.
    pub(crate) fn request_id(&self) -> String {
        format!("{:024x}", self.draw(|random| random.random::<u128>()) >> 32)
    }

    /// Runs a task until it or the process ends.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let ended = self.ended.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = ended.cancelled() => None,
                done = task => Some(done),
            }
        })
    }

    /// Stops every task where it stands, as a crash would.
    pub(crate) fn end(&self) {
        self.ended.cancel();
    }
}

/// Repeats a chore for ever, and logs the first of each run of failures.
pub(crate) async fn every<F: Future<Output = Result<(), StoreError>>>(
    pause: Duration,
    chore: &str,
    round: impl Fn() -> F,
) {
    let mut failing = false;
    loop {
        let outcome = round().await;
        match (&outcome, failing) {
            (Err(error), false) => tracing::warn!("cannot {chore}: {error}"),
            (Ok(()), true) => tracing::info!("can {chore} again"),
            _ => {}
        }
        failing = outcome.is_err();
        tokio::time::sleep(pause).await;
    }
}
