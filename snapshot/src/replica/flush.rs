//! When old versions of links must be off the disk, however quiet the replica is.
//!
//! A version that has been replaced stays in its shard until that is compacted, and in the log until
//! every shard is. A flush does both for all that the log holds, so an erased target is in no file after it.

use std::time::{Duration, Instant};

use atalho_link::Link;

use crate::log::Log;
use crate::{Error, View};

/// An erased target stays for no longer than this and the time that a flush takes.
const DELAY_MAX: Duration = Duration::from_secs(6 * 60 * 60);
const DELAY_MIN: Duration = Duration::from_secs(10);
/// What flushes rewrite on average, unless an erasure cannot wait that long.
const BYTES_PER_SECOND: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Flush {
    due_at: Option<Instant>,
    /// The position up to which one is under way.
    until: Option<u64>,
}

impl Flush {
    /// Schedules one for links that are about to be logged.
    pub(super) fn schedule_for<'a>(
        &mut self,
        view: &View,
        mut links: impl Iterator<Item = &'a Link>,
    ) {
        // Only an erasure makes a tombstone by an act of moderation.
        if links.any(|link| {
            link.behaviour.tombstone && link.version.moderated == link.version.changed_at()
        }) {
            self.schedule_soon(view);
        } else if self.due_at.is_none() {
            self.schedule(affordable_delay(view).max(DELAY_MAX));
        }
    }

    pub(super) fn schedule_soon(&mut self, view: &View) {
        self.schedule(affordable_delay(view).clamp(DELAY_MIN, DELAY_MAX));
    }

    fn schedule(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.due_at = Some(self.due_at.map_or(at, |due| due.min(at)));
    }

    /// Begins one if it is due at `now`. Returns the position up to which one is under way.
    pub(super) fn begin_if_due(
        &mut self,
        now: Instant,
        log: Option<&mut Log>,
    ) -> Result<Option<u64>, Error> {
        let is_due = self.until.is_none() && self.due_at.is_some_and(|at| at <= now);
        if let Some(log) = log.filter(|_| is_due) {
            // A segment is removed only whole.
            *self = Self { due_at: None, until: Some(log.begin_segment()?) };
        }
        Ok(self.until)
    }

    pub(super) fn finish(&mut self) {
        self.until = None;
    }
}

fn affordable_delay(view: &View) -> Duration {
    Duration::from_secs(view.shard_bytes() / BYTES_PER_SECOND)
}
