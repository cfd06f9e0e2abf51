//! The state of the node as a whole, which its threads share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use atalho_snapshot::View;

use crate::metrics::Counters;

/// A serving thread gives a pulse five times a second.
const STUCK_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Health {
    started: Instant,
    /// Milliseconds after `started`.
    leased_until: AtomicU64,
    settled: AtomicBool,
    stopping: AtomicBool,
    closing: AtomicBool,
}

impl Health {
    /// A node that follows nobody cannot fall behind, so it is settled and leased for good.
    pub(crate) fn new(follows: bool) -> Self {
        Self {
            started: Instant::now(),
            leased_until: AtomicU64::new(if follows { 0 } else { u64::MAX }),
            settled: AtomicBool::new(!follows),
            stopping: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        }
    }

    pub(crate) fn is_leased(&self, now: Instant) -> bool {
        self.millis(now) < self.leased_until.load(Relaxed)
    }

    pub(crate) fn lease_until(&self, until: Instant) {
        self.leased_until.store(self.millis(until), Relaxed);
    }

    pub(crate) fn drop_lease(&self) {
        self.leased_until.fetch_min(self.millis(Instant::now()), Relaxed);
    }

    /// For how long writes have not waited for this node, so that it may lack them.
    pub(crate) fn lag(&self) -> Duration {
        self.since(self.leased_until.load(Relaxed))
    }

    pub(crate) fn is_stuck(&self, thread: &Counters) -> bool {
        self.since(thread.pulse.get()) >= STUCK_AFTER
    }

    /// The node has caught up, or has found that no control plane will feed it.
    pub(crate) fn settle(&self) {
        self.settled.store(true, Relaxed);
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }

    /// The first step of a stop: every answer closes its connection.
    pub(crate) fn stop(&self) {
        self.stopping.store(true, Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    /// The second: no connection is accepted, and those at rest are closed.
    pub(crate) fn close(&self) {
        self.closing.store(true, Relaxed);
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    pub(crate) fn is_ready(&self, view: &View) -> bool {
        self.is_settled() && !self.is_stopping() && view.is_whole()
    }

    fn since(&self, millis: u64) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_millis(millis))
    }

    pub(crate) fn millis(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.started).as_millis().try_into().unwrap_or(u64::MAX)
    }
}
