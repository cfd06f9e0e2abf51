//! The replica: one writer at a time changes it, and every change ends in a new view.

mod compact;
mod flush;
mod install;
mod open;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::{ArcSwap, Cache};
use atalho_link::Link;
use compact::Rewrite;
use parking_lot::Mutex;
pub use upkeep::Upkeep;

use crate::directory::Directory;
use crate::format::manifest::Manifest;
use crate::log::Log;
use crate::overlay::Overlay;
use crate::shard::BLOCKS_PER_READ;
use crate::{Cursor, Delta, Error, ShardRange, Slot, View, Views, WriteHook, WriterId};

/// The bounds of a replica.
#[derive(Clone)]
pub struct Options {
    /// Indexes and mapped shards together stay within this. Other shards are read from disk.
    pub memory_bytes: u64,
    /// With this much in the overlay, deltas are refused until compaction makes room.
    pub overlay_bytes: u64,
    /// A shard that outgrows this is split.
    pub shard_bytes: u64,
    /// Compaction waits for at least this much log.
    pub backlog_bytes: u64,
    /// How fast the scrub reads.
    pub scrub_bytes_per_second: u64,
    /// The scrub's pause between passes.
    pub scrub_pause: Duration,
    /// See [`WriteHook`].
    pub write_hook: Option<WriteHook>,
}

impl Options {
    /// Compaction holds about three times this in memory. Six billion links make 8,192 shards.
    pub(crate) const SHARD_BYTES: u64 = 64 << 20;
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memory_bytes: u64::MAX,
            overlay_bytes: 256 << 20,
            shard_bytes: Self::SHARD_BYTES,
            backlog_bytes: 64 << 10,
            // Six billion links in half a day.
            scrub_bytes_per_second: 8 << 20,
            scrub_pause: Duration::from_secs(10),
            write_hook: None,
        }
    }
}

/// A copy of every link, kept in one folder.
pub struct Replica {
    directory: Arc<Directory>,
    options: Options,
    latest: Arc<ArcSwap<View>>,
    /// Held through anything that replaces or maps a shard. Deltas go on meanwhile.
    reshaping: Mutex<()>,
    /// Held briefly, and after `reshaping` if both are needed.
    writer: Mutex<Writer>,
    compactions: AtomicU64,
}

#[derive(Default)]
struct Writer {
    /// None if the replica is read-only or has not joined a cluster.
    log: Option<Log>,
    /// Past views that readers still hold. Keeping them here spares a serving thread the work of
    /// freeing an overlay or unmapping a shard.
    retired: Vec<Arc<View>>,
    flush: flush::Flush,
}

/// A replica in figures.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Stats {
    /// Ranges, with a shard or without.
    pub shards: u64,
    /// Ranges whose shard is missing or damaged.
    pub unavailable_shards: u64,
    /// Links in shards.
    pub shard_links: u64,
    /// The size of the shards on disk.
    pub shard_bytes: u64,
    /// The size of the shards that are in memory.
    pub mapped_bytes: u64,
    /// The memory that the shards' indexes take.
    pub index_bytes: u64,
    /// Links changed since their shard was written.
    pub overlay_links: u64,
    /// The memory that those take.
    pub overlay_bytes: u64,
    /// The log that a restart would replay.
    pub backlog_bytes: u64,
    /// Compactions since the replica was opened.
    pub compactions: u64,
}

impl Replica {
    /// The latest view.
    pub fn view(&self) -> Arc<View> {
        self.latest.load_full()
    }

    /// A handle for a thread that needs the latest view very often.
    pub fn views(&self) -> Views {
        Views(Cache::new(self.latest.clone()))
    }

    /// The replica in figures.
    pub fn stats(&self) -> Stats {
        let view = self.view();
        let mut stats = Stats {
            shards: view.slots.len() as u64,
            overlay_links: view.overlay.links(),
            overlay_bytes: view.overlay.bytes(),
            backlog_bytes: view.position - oldest_folded(&view.slots),
            compactions: self.compactions.load(Relaxed),
            ..Stats::default()
        };
        for slot in view.slots.iter() {
            let Some(shard) = slot.usable() else {
                stats.unavailable_shards += 1;
                continue;
            };
            stats.shard_links = stats.shard_links.saturating_add(shard.head.links);
            stats.shard_bytes += shard.head.file_bytes();
            stats.mapped_bytes += if shard.is_mapped() { shard.head.file_bytes() } else { 0 };
            stats.index_bytes += shard.head.index_bytes();
        }
        stats
    }

    /// Logs `deltas` and makes them visible, all or none. Those that it has already are skipped.
    pub fn apply(&self, deltas: impl IntoIterator<Item = Delta>) -> Result<(), Error> {
        let mut writer = self.writer.lock();
        let mut view = View::clone(&self.view());
        let mut fresh = Vec::new();
        for delta in deltas {
            if view.cursor.take(delta.writer, delta.sequence)? {
                fresh.push(delta);
            } else if delta.rules.iter().any(|rule| view.rules.lacks(rule)) {
                // Shards hold no rules, so the cursor may have passed a rule that is new here.
                fresh.push(Delta { rules: delta.rules, ..Delta::empty(WriterId(0), 0) });
            }
        }
        if fresh.is_empty() {
            return Ok(());
        } else if view.overlay.bytes() >= self.options.overlay_bytes {
            return Err(Error::OverlayFull(view.overlay.bytes()));
        }
        // An erasure that has lost to a later link of its key counts too.
        writer.flush.schedule_for(&view, fresh.iter().flat_map(|delta| &delta.links));
        read_ahead(&view, &fresh);
        for delta in &mut fresh {
            // Only winners are logged, so that a restart can replay them without reading a shard.
            delta.links.retain(|link| wins(&view, link));
        }

        writer.record(&mut view, fresh)?;
        self.publish(&mut writer, view);
        Ok(())
    }

    /// Whether the overlay has room for more deltas.
    pub fn has_room(&self) -> bool {
        self.view().overlay.bytes() < self.options.overlay_bytes
    }

    /// Makes every delta applied so far outlast a power cut.
    pub fn sync(&self) -> Result<(), Error> {
        let syncer = self.writer.lock().syncer();
        syncer.map_or(Ok(()), |sync| sync())
    }

    /// Checks a shard's file, calling `pace` before each read until it says to stop.
    ///
    /// A damaged block sets the shard aside. If only the head is damaged, or the file is gone from
    /// its folder, this process still has it all, and writes it again.
    pub fn scrub(&self, slot: &Slot, mut pace: impl FnMut(usize) -> bool) -> Result<(), Error> {
        let Some(shard) = slot.usable() else { return Ok(()) };
        for first in (0..shard.head.blocks()).step_by(BLOCKS_PER_READ) {
            let blocks = first..shard.head.blocks().min(first + BLOCKS_PER_READ);
            if !pace(shard.head.span(blocks.clone()).len()) {
                return Ok(());
            }
            shard.for_each_block(blocks, atalho_kernel::read_once, |_, _| Ok(()))?;
        }
        let fault = || {
            let view = self.view();
            self.directory.open_shard(&view.slot_of(slot.range().first()).listing).err()
        };
        // Twice, because a compaction may remove the file between the view and the open.
        let Some(error) = fault().and_then(|_| fault()) else { return Ok(()) };
        tracing::warn!("shard {} will not open after a restart: {error}", slot.range());
        self.reshape(|| self.compact(slot.range(), Rewrite::Always, None))
    }

    fn publish(&self, writer: &mut Writer, view: View) {
        writer.retired.push(self.latest.swap(Arc::new(view)));
        // A view that is the last to hold a shard waits for the upkeep thread, as closing a
        // deleted file can take long.
        let slots = &self.view().slots;
        writer.retired.retain(|old| Arc::strong_count(old) > 1 || !Arc::ptr_eq(&old.slots, slots));
    }

    /// Frees the views that no reader holds any more.
    fn free_retired(&self) {
        let unheld = |view: &mut Arc<View>| Arc::strong_count(view) == 1;
        let freed: Vec<_> = self.writer.lock().retired.extract_if(.., unheld).collect();
        drop(freed);
    }

    /// Changes the layout or the cursor: on disk first, and then for readers. Deltas go on while
    /// the manifest is written, so `change` is applied to each in turn. Needs `reshaping`.
    fn commit(&self, change: impl Fn(&mut View)) -> Result<(), Error> {
        let mut on_disk = View { overlay: Overlay::default(), ..View::clone(&self.view()) };
        let sync = self.writer.lock().syncer()?;
        sync()?;
        change(&mut on_disk);
        self.write_manifest(&on_disk)?;
        let mut writer = self.writer.lock();
        let mut view = View::clone(&self.view());
        change(&mut view);
        self.publish(&mut writer, view);
        Ok(())
    }

    /// The log must be on disk up to the view's position.
    fn write_manifest(&self, view: &View) -> Result<(), Error> {
        self.directory.write_manifest(&Manifest {
            identity: view.identity.ok_or(Error::NotWritable)?,
            cursor: view.cursor.clone(),
            position: view.position,
            lost_deltas: view.lost_deltas,
            shards: view.slots.iter().map(|slot| slot.listing.clone()).collect(),
            rules: view.rules.iter().cloned().collect(),
        })
    }

    /// Runs `reshape` with no other one under way, then removes the files that nothing needs.
    fn reshape<T>(&self, reshape: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        if !self.directory.is_writable() {
            return Err(Error::NotWritable);
        }
        let _reshaping = self.reshaping.lock();
        let outcome = reshape();
        if self.writer.lock().log.is_some() {
            // A manifest may have reached the disk although its commit failed.
            let view = self.view();
            let (on_disk, _) = self.directory.read_manifests();
            let listed = || {
                let in_view = view.slots.iter().map(|slot| &slot.listing);
                in_view.chain(on_disk.iter().flat_map(|manifest| &manifest.shards))
            };
            self.directory.sweep(listed());
            crate::log::trim(
                &self.directory,
                listed().map(|shard| shard.folded).min().unwrap_or(0),
            );
        }
        outcome
    }
}

impl Writer {
    fn syncer(&self) -> Result<impl FnOnce() -> Result<(), Error> + use<>, Error> {
        self.log.as_ref().map(Log::syncer).ok_or(Error::NotWritable)
    }

    /// Appends `deltas` to the log, and what they hold to `view`.
    fn record(&mut self, view: &mut View, deltas: Vec<Delta>) -> Result<(), Error> {
        let ends = self.log.as_mut().ok_or(Error::NotWritable)?.append(&deltas)?;
        for (delta, end) in deltas.into_iter().zip(ends) {
            view.rules.extend(delta.rules);
            overlay(view, delta.links, end);
        }
        Ok(())
    }
}

/// Takes in the links of a delta that ends at `position` in the log.
fn overlay(view: &mut View, links: Vec<Link>, position: u64) {
    view.position = position;
    for link in links {
        let hash = view.hash(link.key.borrowed());
        let held = view.overlay.get(hash, link.key.borrowed()).map(|held| held.version);
        if position > view.slot_of(hash).listing.folded && link.supersedes(held) {
            view.overlay.insert(hash, link, position);
        }
    }
}

/// Starts all the disk reads that [`wins`] is about to need, so that they overlap.
fn read_ahead(view: &View, deltas: &[Delta]) {
    let links = || deltas.iter().flat_map(|delta| &delta.links);
    if links().nth(1).is_some() {
        for hash in links().map(|link| view.hash(link.key.borrowed())) {
            view.slot_of(hash).usable().inspect(|shard| shard.read_ahead(hash));
        }
    }
}

/// Whether `link` beats what `view` has. Where the shard cannot say, it wins for now, and is
/// judged again when the shard is replaced.
fn wins(view: &View, link: &Link) -> bool {
    let key = link.key.borrowed();
    let hash = view.hash(key);
    let in_shard = || view.slot_of(hash).usable()?.version(hash, key).ok()?;
    link.supersedes(view.overlay.get(hash, key).map(|held| held.version).or_else(in_shard))
}

/// Puts `slots`, which hold `range` between them, in the place of the slots that did.
fn splice(view: &mut View, range: ShardRange, slots: &[Slot]) {
    for slot in slots {
        view.overlay.forget(slot.range(), slot.listing.folded);
    }
    let mut all = view.slots.to_vec();
    all.splice(view.overlapping(range), slots.iter().cloned());
    view.slots = all.into();
    view.cursor = view.cursor.union(&common_cursor(&view.slots));
}

/// The deltas that every shard holds by itself.
fn common_cursor(slots: &[Slot]) -> Cursor {
    let cursors = slots.iter().map(|slot| slot.listing.cursor.clone());
    cursors.reduce(|common, next| common.intersection(&next)).unwrap_or_default()
}

/// The log before this position is in every shard.
fn oldest_folded(slots: &[Slot]) -> u64 {
    slots.iter().map(|slot| slot.listing.folded).min().unwrap_or(0)
}
