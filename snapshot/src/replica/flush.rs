//! Getting old versions of links off the disk in bounded time, however quiet the replica is.
//!
//! A version that has been replaced stays in its shard until that is compacted, and in the log until
//! every shard is. A flush does both for all that the log holds, so an erased target is in no file after it.

use std::time::{Duration, Instant};

use atalho_link::Link;

use super::compact::Rewrite;
use super::{Replica, Writer};
use crate::Error;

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
    fn schedule(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.due_at = Some(self.due_at.map_or(at, |due| due.min(at)));
    }
}

impl Replica {
    /// Plans a flush for links that are about to be logged.
    pub(super) fn flush_after<'a>(
        &self,
        writer: &mut Writer,
        mut links: impl Iterator<Item = &'a Link>,
    ) {
        // Only an erasure makes a tombstone by an act of moderation.
        if links.any(|link| {
            link.behaviour.tombstone && link.version.moderated == link.version.changed_at()
        }) {
            self.flush_soon(writer);
        } else if writer.flush.due_at.is_none() {
            writer.flush.schedule(self.affordable_delay().max(DELAY_MAX));
        }
    }

    pub(super) fn flush_soon(&self, writer: &mut Writer) {
        writer.flush.schedule(self.affordable_delay().clamp(DELAY_MIN, DELAY_MAX));
    }

    fn affordable_delay(&self) -> Duration {
        Duration::from_secs(self.stats().shard_bytes / BYTES_PER_SECOND)
    }

    /// Takes one step of a flush, if one is due at `now`. Says whether one was.
    pub fn flush_if_due(&self, now: Instant) -> Result<bool, Error> {
        let Some(until) = self.begin_flush(now)? else { return Ok(false) };
        self.reshape(|| {
            let view = self.view();
            // One that is damaged is fetched again, which plans another flush.
            match view
                .slots
                .iter()
                .find(|slot| slot.usable().is_some() && slot.listing.folded < until)
            {
                Some(slot) => self.compact(slot.range(), Rewrite::IfChanged, None)?,
                None => self.writer.lock().flush.until = None,
            }
            Ok(true)
        })
    }

    fn begin_flush(&self, now: Instant) -> Result<Option<u64>, Error> {
        let Writer { log, flush, .. } = &mut *self.writer.lock();
        if let Some(log) = log
            .as_mut()
            .filter(|_| flush.until.is_none() && flush.due_at.is_some_and(|at| at <= now))
        {
            // A segment is removed only whole.
            *flush = Flush { due_at: None, until: Some(log.begin_segment()?) };
        }
        Ok(flush.until)
    }
}
