//! Removes the entries of our region's logs that are old, and that every other region has stored.

use atalho_snapshot::{Cursor, WriterId};
use atalho_store::StoreError;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{EntryRow, Heartbeat, Listed, Listing, Position};
use crate::instance::{Instance, Job};
use crate::process::{TICK, every};

/// How far a floor rises in one step, and how many of those entries are removed side by side.
const STEP_ENTRIES: u64 = 1024;
const DELETES_AT_ONCE: usize = 16;

impl Instance {
    pub(crate) async fn trim_for_ever(&self) {
        let pause = (self.settings.log_retention / 8).clamp(TICK, 60 * TICK);
        // Our own replica and our nodes get the time to catch up after a start.
        tokio::time::sleep(pause).await;
        every(pause, "trim the log", || self.trim()).await;
    }

    async fn trim(&self) -> Result<(), StoreError> {
        if !self.holds(Job::Steward) {
            return Ok(());
        }
        let (regions, mut unneeded) = (&self.regions, self.log.head());
        for other in
            regions.membership().those(|state| !state.is_gone()).filter(|&r| r != regions.here)
        {
            let stored = regions.roster(other).map(|roster| roster.stored.clone());
            unneeded = unneeded.intersection(&stored.unwrap_or_default());
        }
        let listing = self.log.listings().remove(&regions.here).unwrap_or_default();
        for (writer, mut listed) in listing.writers {
            // A seal stays, since it must outlast any pause. Open intents stay for recovery.
            let open = self.siblings.heartbeat(writer).map_or(0, |beat| beat.oldest_open);
            let kept = listed.sealed.map_or(open.saturating_sub(1), |seal| seal.sequence);
            let limit = unneeded.get(writer).min(kept.saturating_sub(1));
            self.trim_one(writer, &mut listed, limit).await?;
            let spent = listed.sealed.is_some_and(|seal| {
                listed.removed.max(1) + 1 >= seal.sequence && self.is_old(seal.at)
            });
            if spent && unneeded.get(writer) == Cursor::CLOSED {
                Heartbeat::delete(&self.db, writer).await?;
                self.relist(|listing| listing.retire(writer)).await?;
            }
        }
        Ok(())
    }

    /// Each step raises the floor, and the next removes the entries below it.
    async fn trim_one(
        &self,
        writer: WriterId,
        listed: &mut Listed,
        limit: u64,
    ) -> Result<(), StoreError> {
        let at = |sequence| Position { writer, sequence };
        loop {
            let Listed { floor, removed, .. } = *listed;
            let deletes =
                stream::iter(removed + 1..=floor).map(|n| EntryRow::delete(&self.db, at(n)));
            deletes.buffer_unordered(DELETES_AT_ONCE).try_collect::<()>().await?;
            self.metrics.trimmed_entries.inc_by(floor.saturating_sub(removed));
            let candidate = limit.min(floor + STEP_ENTRIES);
            let is_old = |entry: EntryRow| self.is_old(entry.written_at);
            let rises = candidate > floor
                && EntryRow::get(&self.db, at(candidate)).await?.is_some_and(is_old);
            if !rises && removed == floor {
                return Ok(());
            }
            (listed.floor, listed.removed) = (if rises { candidate } else { floor }, floor);
            let raise = |held: &mut Listed| {
                held.floor = held.floor.max(listed.floor);
                held.removed = held.removed.max(listed.removed);
            };
            self.relist(|listing| listing.writers.get_mut(&writer).map_or((), raise)).await?;
        }
    }

    fn is_old(&self, time: atalho_link::Timestamp) -> bool {
        time + self.settings.log_retention < self.process.now()
    }

    async fn relist(&self, change: impl Fn(&mut Listing)) -> Result<(), StoreError> {
        self.regions.amend(|roster| roster.relist(&change)).await
    }
}
