//! Taking shards from another replica, to start, to catch up, or to repair damage.
//!
//! The caller takes a view, asks for a shard that holds at least that view's deltas, and installs
//! it. Deltas may go on being applied all the while.

use super::compact::Rewrite;
use super::{Replica, common_cursor, splice};
use crate::{Cursor, Delta, Error, ShardRange, Slot, View, WriterId};

impl Replica {
    /// Replaces all that `asked_at` had in `range` by a shard file that holds the deltas up to
    /// `cursor`. Nothing changes unless the file proves whole.
    pub fn install(
        &self,
        range: ShardRange,
        file: &[u8],
        cursor: &Cursor,
        asked_at: &View,
    ) -> Result<(), Error> {
        self.reshape(|| {
            self.align(range)?;
            let now = self.view();
            // A compaction may have folded deltas that the file lacks, and dropped them from the log.
            let overtaken = |slot: &Slot| {
                slot.listing.folded > asked_at.position && !cursor.covers(&slot.listing.cursor)
            };
            if now.slots[now.overlapping(range)].iter().any(overtaken) {
                return Err(Error::Overtaken(range));
            }
            let written = self.directory.write_shard(range, &[file])?;
            let mut room = self.room_after_freeing(&now, range);
            let mut slot = self.prove(written, &now, cursor, &mut room)?;
            let folded = now.slots[now.overlapping(range)].iter().map(|slot| slot.listing.folded);
            slot.listing.folded = folded.fold(asked_at.position, u64::max);

            // Deltas wait, because none may be judged against the shard that is going.
            let mut writer = self.writer.lock();
            let mut view = View::clone(&self.view());
            splice(&mut view, range, &[slot]);
            let links = hidden_winners(&view, range)?;
            if !links.is_empty() {
                writer.record(&mut view, vec![Delta { links, ..Delta::empty(WriterId(0), 0) }])?;
            }
            writer.syncer()?()?;
            self.write_manifest(&view)?;
            // The log may hold what the new shard has the tombstone of.
            writer.flush.schedule_soon(&now);
            self.publish(&mut writer, view);
            Ok(())
        })
    }

    /// Replaces every rule, for a replica that has some which its cluster no longer knows. No delta
    /// may be applied meanwhile.
    pub fn install_rules(&self, rules: &atalho_link::Rules) -> Result<(), Error> {
        self.reshape(|| self.commit(|view| view.rules = rules.clone()))
    }

    /// Notes that `range` has the digest of a replica at `cursor`, and so needs no fetching.
    pub fn confirm(&self, range: ShardRange, cursor: &Cursor) -> Result<(), Error> {
        self.reshape(|| {
            self.align(range)?;
            let view = self.view();
            let mut slots = view.slots[view.overlapping(range)].iter();
            slots.try_for_each(|slot| self.compact(slot.range(), Rewrite::IfChanged, Some(cursor)))
        })
    }

    /// Moves the cursor back to what the shards hold. It is the last step for a replica that had
    /// deltas which its cluster no longer knows, once every range is installed or confirmed.
    pub fn rewind(&self) -> Result<(), Error> {
        self.reshape(|| self.commit(|view| view.cursor = common_cursor(&view.slots)))
    }

    /// Notes that the feed has nothing more, so that any deltas that were lost are back.
    pub fn caught_up(&self) -> Result<(), Error> {
        if !self.view().lost_deltas {
            return Ok(());
        }
        self.reshape(|| self.commit(|view| view.lost_deltas = false))
    }

    /// Splits the slot around `range` until none reaches outside it.
    fn align(&self, range: ShardRange) -> Result<(), Error> {
        loop {
            let view = self.view();
            let slot = view.slot_of(range.first());
            let wider = slot.range().depth() < range.depth();
            let Some(halves) = slot.range().halves().filter(|_| wider) else { return Ok(()) };
            if slot.usable().is_some() {
                self.compact(range, Rewrite::Split, None)?;
            } else {
                let halves = halves.map(|half| Slot::empty(half, slot.listing.folded));
                self.commit(|view| splice(view, slot.range(), &halves))?;
            }
        }
    }
}

/// The links of a new shard that an older entry of the overlay would hide.
fn hidden_winners(view: &View, range: ShardRange) -> Result<Vec<atalho_link::Link>, Error> {
    let shards_only = View { overlay: Default::default(), lost_deltas: false, ..view.clone() };
    let mut winners = Vec::new();
    for (_, link) in view.overlay.within(range) {
        let in_shard = shards_only.get(&link.key)?;
        winners.extend(in_shard.filter(|in_shard| in_shard.supersedes(Some(link.version))));
    }
    Ok(winners)
}
