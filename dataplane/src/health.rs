//! What the feed tells the serving threads about the node as a whole.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use atalho_snapshot::View;

pub(crate) struct Health {
    started: Instant,
    /// Milliseconds after `started`.
    leased_until: AtomicU64,
    settled: AtomicBool,
    stopping: AtomicBool,
}

impl Health {
    /// A node that follows nobody cannot fall behind, so it is settled and leased for good.
    pub(crate) fn new(follows: bool) -> Self {
        Self {
            started: Instant::now(),
            leased_until: AtomicU64::new(if follows { 0 } else { u64::MAX }),
            settled: AtomicBool::new(!follows),
            stopping: AtomicBool::new(false),
        }
    }

    pub(crate) fn is_leased(&self, now: Instant) -> bool {
        self.millis(now) < self.leased_until.load(Relaxed)
    }

    pub(crate) fn lease_until(&self, until: Instant) {
        self.leased_until.store(self.millis(until), Relaxed);
    }

    pub(crate) fn drop_lease(&self) {
        self.leased_until.store(0, Relaxed);
    }

    /// The node has caught up, or has found that no control plane will feed it.
    pub(crate) fn settle(&self) {
        self.settled.store(true, Relaxed);
    }

    pub(crate) fn stop(&self) {
        self.stopping.store(true, Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub(crate) fn is_ready(&self, view: &View) -> bool {
        self.settled.load(Relaxed) && !self.is_stopping() && view.is_whole()
    }

    fn millis(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.started).as_millis().try_into().unwrap_or(u64::MAX)
    }
}
