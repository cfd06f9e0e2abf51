//! Folding the overlay into the shards, one at a time, and choosing which shards stay in memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Replica, Writer, splice};
use crate::format::manifest::{FileId, Listing};
use crate::shard::Shard;
use crate::{Cursor, Error, ShardRange, Slot, View};

/// Compaction starts when the log is this fraction of the shards, so a byte of change costs no
/// more than this many bytes of rewriting, until the overlay's limit forces it sooner.
const SHARD_BYTES_PER_LOG_BYTE: u64 = 32;

/// Compaction holds a shard in memory three times, so a small replica has small shards.
const SHARDS_WANTED: u64 = 128;
const SMALL_SHARD_BYTES: u64 = 8 << 20;

/// A small replica is soon written anew, and need not fill the whole overlay first. It aims to keep
/// that within this share of its shards, or else within these bytes.
const SHARD_BYTES_PER_OVERLAY_BYTE: u64 = 10;
const OVERLAY_BUDGET_MIN: u64 = 48 << 20;

/// How much of a slot to write again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rewrite {
    /// Nothing, if the overlay has nothing for it.
    IfChanged,
    /// All of it.
    Always,
    /// All of it, as at least two shards.
    Split,
}

impl Replica {
    /// Compacts the shard that has waited longest, if that is due. Says whether it was.
    pub fn compact_if_due(&self) -> Result<bool, Error> {
        let due = || {
            let view = self.view();
            let usable = view.slots.iter().filter(|slot| slot.usable().is_some());
            let oldest = usable.min_by_key(|slot| slot.listing.folded)?;
            let backlog = view.position - oldest.listing.folded;
            let allowed = (view.shard_bytes() / SHARD_BYTES_PER_LOG_BYTE)
                .max(self.options.backlog_bytes)
                .min(self.options.overlay_bytes / 4);
            (backlog > allowed || (backlog > 0 && self.is_half_full())).then_some(oldest.range())
        };
        if self.writer.lock().log.is_none() || due().is_none() {
            return Ok(false);
        }
        let compact = |range| self.compact(range, Rewrite::IfChanged, None).map(|()| true);
        self.reshape(|| due().map_or(Ok(false), compact))
    }

    /// Takes one step of a flush, if one is due at `now`. Says whether one was.
    pub fn flush_if_due(&self, now: Instant) -> Result<bool, Error> {
        let begun = {
            let Writer { log, flush, .. } = &mut *self.writer.lock();
            flush.begin_if_due(now, log.as_mut())?
        };
        let Some(until) = begun else { return Ok(false) };
        self.reshape(|| {
            let view = self.view();
            // One that is damaged is fetched again, which schedules another flush.
            let is_behind = |slot: &&Slot| slot.usable().is_some() && slot.listing.folded < until;
            match view.slots.iter().find(is_behind) {
                Some(slot) => self.compact(slot.range(), Rewrite::IfChanged, None)?,
                None => self.writer.lock().flush.finish(),
            }
            Ok(true)
        })
    }

    /// Whether compaction is so far behind that whoever sends many changes should wait.
    pub fn is_compacting_late(&self) -> bool {
        self.overlay_has(7)
    }

    /// Whether the overlay is so full that compaction can no longer wait for idle time.
    pub(super) fn is_pressed(&self) -> bool {
        self.overlay_has(6)
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.overlay_has(4)
    }

    /// Whether it has so many eighths of its budget.
    fn overlay_has(&self, eighths: u64) -> bool {
        let view = self.view();
        let is_over = |budget: u64| {
            view.overlay.bytes() >= budget.min(self.options.overlay_bytes) / 8 * eighths
        };
        is_over(OVERLAY_BUDGET_MIN) && is_over(view.shard_bytes() / SHARD_BYTES_PER_OVERLAY_BYTE)
    }

    /// Replaces the slot at the start of `range` by one or more that hold its part of the overlay.
    /// With `vouched`, that is their cursor. Needs `reshaping`.
    pub(super) fn compact(
        &self,
        range: ShardRange,
        rewrite: Rewrite,
        vouched: Option<&Cursor>,
    ) -> Result<(), Error> {
        let view = self.view();
        let old = view.slot_of(range.first());
        let range = old.range();
        let cursor = vouched.cloned().unwrap_or_else(|| old.listing.cursor.union(&view.cursor));
        let mut slots = Vec::new();
        if rewrite == Rewrite::IfChanged && view.overlay.within(range).next().is_none() {
            let listing = Listing { cursor, folded: view.position, ..old.listing };
            slots.push(Slot { listing, shard: old.shard.clone() });
        } else {
            let mut room = self.room_after_freeing(&view, range);
            for part in self.parts(&view, range, rewrite == Rewrite::Split)? {
                let written = self.directory.write_shard(part, &view.merge(part)?.parts())?;
                slots.push(self.prove(written, &view, &cursor, &mut room)?);
            }
        }
        self.commit(|view| splice(view, range, &slots))?;
        self.compactions.fetch_add(1, Relaxed);
        Ok(())
    }

    /// `range`, cut in halves until each part fits a shard.
    fn parts(&self, view: &View, range: ShardRange, split: bool) -> Result<Vec<ShardRange>, Error> {
        let most = (view.shard_bytes() / SHARDS_WANTED).max(SMALL_SHARD_BYTES);
        let too_large = split || view.estimate(range)? > most.min(self.options.shard_bytes);
        match range.halves().filter(|_| too_large) {
            Some([low, high]) => {
                Ok([self.parts(view, low, false)?, self.parts(view, high, false)?].concat())
            }
            None => Ok(vec![range]),
        }
    }

    /// Reads a new shard back, maps it if there is `room`, and gives it a slot as of `view`.
    pub(super) fn prove(
        &self,
        (file, shard): (FileId, Shard),
        view: &View,
        cursor: &Cursor,
        room: &mut u64,
    ) -> Result<Slot, Error> {
        shard.verify(&view.identity.unwrap_or_default())?;
        if let Some(left) = room.checked_sub(shard.head.file_bytes()) {
            // It serves from disk if it cannot be mapped.
            shard.map().unwrap_or_else(|error| tracing::warn!("{error}"));
            *room = left;
        }
        let (range, cursor, folded) = (shard.head.range, cursor.clone(), view.position);
        Ok(Slot {
            listing: Listing { range, file: Some(file), cursor, folded },
            shard: Ok(Arc::new(shard)),
        })
    }

    /// The memory left for mappings once the shards of `range` are gone.
    pub(super) fn room_after_freeing(&self, view: &View, range: ShardRange) -> u64 {
        let leaving = view.slots[view.overlapping(range)].iter().filter_map(Slot::usable);
        let freed: u64 = leaving.filter(|s| s.is_mapped()).map(|s| s.head.file_bytes()).sum();
        self.room(freed)
    }

    /// The memory left for mappings once `freed` bytes of them are gone.
    fn room(&self, freed: u64) -> u64 {
        let stats = self.stats();
        self.options
            .memory_bytes
            .saturating_sub((stats.mapped_bytes + stats.index_bytes).saturating_sub(freed))
    }

    /// Maps one more shard, if one fits. Says whether one did.
    pub fn map_next(&self) -> Result<bool, Error> {
        let _reshaping = self.reshaping.lock();
        let view = self.view();
        let room = self.room(0);
        let mut shards = view.slots.iter().filter_map(Slot::usable);
        let next = shards.find(|shard| !shard.is_mapped() && shard.head.file_bytes() <= room);
        next.map_or(Ok(false), |shard| shard.map().map(|()| true))
    }
}
