//! The log of changes. Each run of a control plane is a writer with a log of its own in the store,
//! numbered without gaps. This file reads them all.
//!
//! Our region's logs are in our store by definition. Those of other regions get there later, so
//! for them the head moves only over entries that we have received.

mod cache;
mod entry;
mod follow;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_link::{Key, RegionId};
use atalho_model::{Position, Record};
use atalho_snapshot::{Cursor, WriterId};
use atalho_store::{Db, StoreError, Watched};
use cache::EntryCache;
pub use entry::Entry;
pub use follow::LogStep;
pub(crate) use table::delete_entry;
pub use table::{read_entries, read_entry, rewrite_entry};
use tokio::sync::futures::Notified;

use crate::region::{RegionState, WriterInfo, WriterRegistry};

/// A batch stops growing at this size, which leaves room in a gRPC message for one more entry.
const BATCH_BYTES: usize = 1 << 20;

/// Why the log cannot be read on from a cursor.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The entries that come next are trimmed or damaged. The reader must start from the store.
    #[error("the log no longer reaches back to that cursor")]
    BelowFloor,
    /// The store failed, or does not have the entry yet.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The logs of all writers, in all regions, as far as this control plane knows them.
pub struct Log {
    db: Db,
    here: RegionId,
    state: Watched<State>,
}

#[derive(Default)]
struct State {
    registries: BTreeMap<RegionId, WriterRegistry>,
    head: Cursor,
    /// The entries at or before this are gone.
    floor: Cursor,
    /// The entries of other regions whose links are in our store.
    stored: Cursor,
    cache: EntryCache,
}

/// A writer, its entries that may not be in our store, and the number of its seal.
type Unstored = (WriterId, Vec<Arc<Entry>>, Option<u64>);

impl Log {
    pub(crate) fn new(db: Db, here: RegionId) -> Self {
        Self { db, here, state: Watched::default() }
    }

    /// The last entry known of each writer.
    pub fn head(&self) -> Cursor {
        self.state.with(|state| state.head.clone())
    }

    /// The head of one writer's log: 0 if it is unknown, and [`Cursor::CLOSED`] once it has ended.
    pub fn last(&self, writer: WriterId) -> u64 {
        self.state.with(|state| state.head.get(writer))
    }

    /// The entries at or before this are gone.
    pub fn floor(&self) -> Cursor {
        self.state.with(|state| state.floor.clone())
    }

    /// What a scan of the store is sure to see, if it begins after this.
    pub fn in_store(&self) -> Cursor {
        self.state.with(|state| state.head.only(|region| region == self.here).union(&state.stored))
    }

    /// Ends when the head has moved or a writer registry has changed.
    pub fn changed(&self) -> Notified<'_> {
        self.state.changed()
    }

    /// The newest that we know of each region.
    pub fn registries(&self) -> BTreeMap<RegionId, WriterRegistry> {
        self.state.with(|state| state.registries.clone())
    }

    /// The writers of a region whose logs are not sealed, oldest first.
    pub fn open_writers(&self, region: RegionId) -> Vec<(WriterId, WriterInfo)> {
        self.state.with(|state| {
            let open =
                state.writers().filter(|(id, w)| id.region() == region && w.sealed.is_none());
            open.map(|(id, info)| (id, info.clone())).collect()
        })
    }

    /// Whether `writer` is registered, and its log not sealed.
    pub fn is_open(&self, writer: WriterId) -> bool {
        self.state.with(|state| state.info(writer).is_some_and(|info| info.sealed.is_none()))
    }

    /// Whether `writer` is registered, as the run that drew `member`.
    pub(crate) fn lists(&self, writer: WriterId, member: u64) -> bool {
        self.state.with(|state| state.info(writer).is_some_and(|info| info.is(member)))
    }

    /// The highest version of `key` that another region has sent, unless it is known to be stored.
    pub fn received(&self, key: &Key) -> Option<Record> {
        self.state.with(|state| state.cache.unstored(key).cloned())
    }

    /// How far the other regions' logs are in our store, and what we hold of each beyond that.
    pub fn unstored(&self) -> (Cursor, Vec<Unstored>) {
        self.state.with(|state| {
            let foreign = state.writers().filter(|(writer, _)| writer.region() != self.here);
            let waiting = foreign.filter_map(|(writer, info)| {
                let sequence = state.stored.get(writer).max(1).checked_add(1)?;
                let entries = state.cache.run_from(Position { writer, sequence }).collect();
                Some((writer, entries, info.sealed.map(|seal| seal.sequence)))
            });
            (state.stored.clone(), waiting.collect())
        })
    }

    /// Of each log that `cursor` is behind in, the first entry that it lacks.
    pub fn first_lacking(&self, cursor: &Cursor) -> Vec<Position> {
        self.state.with(|state| {
            let lacking = state.writers().filter_map(|(writer, info)| {
                let sequence = cursor.get(writer).max(1).checked_add(1)?;
                (sequence <= state.end(writer, info)).then_some(Position { writer, sequence })
            });
            lacking.collect()
        })
    }

    /// Whether `cursor` has deltas from `region` that we know nothing of.
    pub(crate) fn lacks(&self, cursor: &Cursor, region: RegionId) -> bool {
        self.state.with(|state| {
            let past_its_end = |(writer, sequence): (WriterId, u64)| {
                let seal = state.info(writer).and_then(|info| info.sealed);
                seal.is_some_and(|seal| (seal.sequence + 1..Cursor::CLOSED).contains(&sequence))
            };
            let retired = state.registries.get(&region).and_then(|registry| registry.retired);
            let unknown = |writer| Some(writer) > retired && state.info(writer).is_none();
            let theirs = cursor.only(|of| of == region);
            !state.head.covers(&theirs) || theirs.iter().any(|at| past_its_end(at) || unknown(at.0))
        })
    }

    /// Whether `cursor` is from before our store was restored. A backup of a running cluster may
    /// have links that its log lacks, so deltas alone would not put that reader right.
    pub fn was_restored_since(&self, cursor: &Cursor) -> bool {
        let ours = cursor.only(|region| region == self.here);
        self.state.with(|state| {
            state
                .registries
                .get(&self.here)
                .is_some_and(|registry| registry.was_restored_since(&ours))
        })
    }

    /// A batch of entries from `first` on, from memory or else the store. Perhaps none.
    pub async fn entries(&self, first: Position) -> Result<Vec<Arc<Entry>>, StoreError> {
        let kept = self.state.with(|state| one_batch(state.cache.run_from(first)));
        if !kept.is_empty() {
            return Ok(kept);
        }
        let rows = read_entries(&self.db, first).await?;
        Ok(one_batch(rows.into_iter().map(|row| Entry::new(first.writer, row))))
    }

    /// The same, where the head says that there are some.
    pub async fn known_entries(&self, first: Position) -> Result<Vec<Arc<Entry>>, ReadError> {
        let Position { writer, sequence } = first;
        match self.entries(first).await? {
            entries if !entries.is_empty() => Ok(entries),
            _ if self.state.with(|state| state.is_trimmed(first, self.here)) => {
                Err(ReadError::BelowFloor)
            }
            _ => Err(StoreError::Unavailable(format!(
                "entry {sequence} of writer {writer} is missing"
            ))
            .into()),
        }
    }

    /// Reads the ends of a region's logs from the store.
    pub async fn poll(&self, region: RegionId) -> Result<(), StoreError> {
        let writers = self.state.with(|state| Vec::from_iter(state.writers().map(|(id, _)| id)));
        for writer in writers.into_iter().filter(|writer| writer.region() == region) {
            self.poll_tail(writer).await?;
        }
        Ok(())
    }

    /// Reads the end of one writer's log from the store.
    pub async fn poll_tail(&self, writer: WriterId) -> Result<(), StoreError> {
        while let Some(sequence) = self.last(writer).checked_add(1) {
            let rows = read_entries(&self.db, Position { writer, sequence }).await?;
            if rows.is_empty() || !rows.into_iter().all(|row| self.offer(Entry::new(writer, row))) {
                break;
            }
        }
        Ok(())
    }

    /// Makes an entry known to followers. False if it is another region's, and it does not come
    /// next or the cache is full.
    pub(crate) fn offer(&self, entry: Arc<Entry>) -> bool {
        let Position { writer, sequence } = entry.position;
        self.state.change(|state| {
            match state.head.get(writer) {
                0 => return false,
                last if sequence <= last => return true,
                _ if writer.region() == self.here => state.cache.add_stored(entry),
                last if sequence == last + 1 && state.cache.has_capacity() => {
                    state.cache.add_unstored(entry);
                }
                _ => return false,
            }
            state.advance(writer, sequence);
            true
        })
    }

    /// Notes that a log of our own region has come this far.
    pub(crate) fn reached(&self, Position { writer, sequence }: Position) {
        if (1..sequence).contains(&self.last(writer)) {
            self.state.change(|state| state.advance(writer, sequence));
        }
    }

    pub(crate) fn learn(&self, region_state: &RegionState) {
        let news = self.state.with(|state| {
            let before = (state.head.clone(), state.revisions());
            for (&region, registry) in &region_state.registries {
                // Another region's copy of our registry may be from before a backup was put back.
                let counts = region != self.here || region_state.region() == self.here;
                let known = state.registries.get(&region).map(|known| known.revision);
                if counts && known < Some(registry.revision) {
                    state.registries.insert(region, registry.clone());
                }
            }
            if region_state.region() == self.here {
                state.stored = state.stored.union(&region_state.stored);
            }
            state.follow_registries(self.here);
            before != (state.head.clone(), state.revisions())
        });
        if news {
            self.state.wake();
        }
    }
}

impl State {
    fn writers(&self) -> impl Iterator<Item = (WriterId, &WriterInfo)> {
        let all = self.registries.values().flat_map(|registry| &registry.writers);
        all.map(|(&id, info)| (id, info))
    }

    fn info(&self, writer: WriterId) -> Option<&WriterInfo> {
        self.registries.get(&writer.region())?.writers.get(&writer)
    }

    fn revisions(&self) -> u64 {
        self.registries.values().map(|registry| registry.revision).sum()
    }

    /// The last entry that we know a writer to have.
    fn end(&self, writer: WriterId, info: &WriterInfo) -> u64 {
        self.head.get(writer).min(info.sealed.map_or(u64::MAX, |seal| seal.sequence))
    }

    fn advance(&mut self, writer: WriterId, sequence: u64) {
        let seal = self.info(writer).and_then(|info| info.sealed);
        let ends = seal.is_some_and(|seal| seal.sequence <= sequence);
        self.head.advance(writer, if ends { Cursor::CLOSED } else { sequence });
    }

    /// Of an entry that is not in the store. One that was there has been trimmed, even if its
    /// region never gets to tell us so, and the floor rises to it. So it does to one that a backup lacked.
    fn is_trimmed(&mut self, position: Position, here: RegionId) -> bool {
        let Position { writer, sequence } = position;
        let restored = self.registries.get(&writer.region()).and_then(|registry| registry.restored);
        if self.stored.get(writer) >= sequence || Some(writer) <= restored {
            self.raise_floor(position, here);
        }
        self.floor.get(writer) >= sequence
    }

    fn raise_floor(&mut self, Position { writer, sequence }: Position, here: RegionId) {
        if let Some(registry) = self.registries.get_mut(&writer.region()) {
            registry.writers.entry(writer).and_modify(|info| info.floor = info.floor.max(sequence));
            self.follow_registries(here);
        }
    }

    fn follow_registries(&mut self, here: RegionId) {
        let all = |position: &dyn Fn(WriterId, &WriterInfo) -> u64| {
            let each = self.registries.values().map(|registry| registry.cursor(position));
            each.fold(Cursor::default(), |all, next| all.union(&next))
        };
        let floor = all(&|_, info| info.floor);
        // Whoever is past a later writer's floor has opened the earlier logs.
        let floor =
            Cursor::from_iter(floor.iter().map(|(writer, sequence)| (writer, sequence.max(1))));
        // A log is trimmed only below what every region has stored. One that joins later finds
        // those links in its copy of the store.
        let stored = self.stored.union(&floor.only(|region| region != here));
        let head = self.head.union(&stored).union(&floor);
        self.head = all(&|writer, info| match info.sealed {
            Some(seal) if writer.region() == here || head.get(writer) >= seal.sequence => {
                Cursor::CLOSED
            }
            _ => head.get(writer).max(1),
        });
        self.cache.settle(&stored);
        self.floor = floor;
        self.stored = stored;
    }
}

fn one_batch(entries: impl Iterator<Item = Arc<Entry>>) -> Vec<Arc<Entry>> {
    let mut bytes = 0;
    let fits = |entry: &Arc<Entry>| {
        let before = bytes;
        bytes += entry.bytes;
        before < BATCH_BYTES
    };
    entries.take_while(fits).collect()
}
