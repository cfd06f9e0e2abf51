//! A replica at one moment. Looking a key up takes no lock, allocates nothing and never waits.

use std::ops::Range;
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache};
use atalho_link::{Behaviour, KeyRef, Link, LinkOptions, Rules, Target, Version};

use crate::format::manifest::Listing;
use crate::overlay::Overlay;
use crate::shard::Shard;
use crate::{BlockRead, Cursor, Error, FetchedBlock, Identity, KeyHash, ShardFacts};
use crate::{ShardRange, TargetBuffer};

/// Shards and overlay, as they were when the view was taken.
#[derive(Clone)]
pub struct View {
    pub(crate) identity: Option<Identity>,
    /// In the order of their hashes, which they cover between them.
    pub(crate) slots: Arc<[Slot]>,
    pub(crate) overlay: Overlay,
    pub(crate) rules: Rules,
    pub(crate) cursor: Cursor,
    /// The end of the log.
    pub(crate) position: u64,
    pub(crate) lost_deltas: bool,
}

/// A range of hashes, and the shard that holds it if there is one.
#[derive(Clone)]
pub struct Slot {
    pub(crate) listing: Listing,
    pub(crate) shard: Result<Arc<Shard>, Arc<Error>>,
}

/// What a lookup came to.
#[derive(Debug)]
pub enum Lookup {
    /// The key has a link, whose target is now in the buffer.
    Found(Found),
    /// The key has no link.
    Absent,
    /// The replica cannot tell: the part that would know is missing or damaged.
    Unavailable,
    /// Do this read, then ask again with its outcome.
    OnDisk(BlockRead),
}

/// A link, less its key and its target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Found {
    /// Its version.
    pub version: Version,
    /// When and how it redirects.
    pub behaviour: Behaviour,
}

impl Lookup {
    /// Finishes the lookup on this thread. None if it is unavailable.
    pub(crate) fn or_read(
        self,
        again: impl FnOnce(&[FetchedBlock]) -> Self,
    ) -> Option<Option<Found>> {
        let lookup =
            if let Self::OnDisk(read) = self { again(&[read.run(Vec::new())]) } else { self };
        match lookup {
            Self::Found(found) => Some(Some(found)),
            Self::Absent => Some(None),
            Self::Unavailable | Self::OnDisk(_) => None,
        }
    }
}

impl View {
    /// The cluster that the replica belongs to, once it has joined one.
    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    /// The deltas that it holds.
    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// Its domains and blocks.
    #[inline]
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Its ranges, in order.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Whether part of the log was lost, so that no answer can be trusted for now.
    pub fn lost_deltas(&self) -> bool {
        self.lost_deltas
    }

    /// Whether it can answer for every key.
    pub fn is_whole(&self) -> bool {
        !self.lost_deltas && self.slots.iter().all(|slot| slot.usable().is_some())
    }

    /// Whether it can answer for `range`, and has every delta up to `floor` for it.
    pub fn holds(&self, range: ShardRange, floor: &Cursor) -> bool {
        self.slots[self.overlapping(range)].iter().all(|slot| {
            slot.usable().is_some() && self.cursor.union(&slot.listing.cursor).covers(floor)
        })
    }

    /// Where `key` belongs.
    #[inline]
    pub fn hash(&self, key: KeyRef<'_>) -> KeyHash {
        self.identity.unwrap_or_default().hash(key)
    }

    /// Looks `key` up in the overlay, the mapped shards and the blocks already `fetched`.
    #[inline]
    pub fn find(
        &self,
        key: KeyRef<'_>,
        fetched: &[FetchedBlock],
        target: &mut TargetBuffer,
    ) -> Lookup {
        let hash = self.hash(key);
        let Some(shard) = self.slot_of(hash).usable().filter(|_| !self.lost_deltas) else {
            return Lookup::Unavailable;
        };
        match self.overlay.get(hash, key) {
            Some(link) => {
                target.set(link);
                Lookup::Found(Found { version: link.version, behaviour: link.behaviour })
            }
            None => shard.find(hash, key, fetched, Some(target)),
        }
    }

    /// The link of `key`, read on this thread if it is not in memory.
    pub fn get(&self, key: &atalho_link::Key) -> Result<Option<Link>, Error> {
        let mut target = TargetBuffer::default();
        let mut find = |fetched: &[FetchedBlock]| self.find(key.borrowed(), fetched, &mut target);
        let unavailable = || Error::Unavailable(self.slot_of(self.hash(key.borrowed())).range());
        let found = find(&[]).or_read(find).ok_or_else(unavailable)?;
        let options = target
            .options()
            .and_then(|clauses| LinkOptions::new(clauses.iter()))
            .unwrap_or_default();
        Ok(found.zip(Target::from_stored(target.as_bytes())).map(|(found, target)| Link {
            key: key.clone(),
            version: found.version,
            target,
            behaviour: found.behaviour,
            options,
        }))
    }

    /// Starts loading the place of the block that a lookup of `hash` will need.
    #[inline]
    pub fn prefetch_index(&self, hash: KeyHash) {
        if let Some(shard) = self.slot_of(hash).usable() {
            shard.prefetch_index(hash);
        }
    }

    /// The memory of that block, for prefetching. It is empty if the block is not in memory.
    #[inline]
    pub fn memory_of(&self, hash: KeyHash) -> &[u8] {
        self.slot_of(hash).usable().map_or(&[], |shard| shard.mapped_block(hash))
    }

    #[inline]
    pub(crate) fn slot_of(&self, hash: KeyHash) -> &Slot {
        &self.slots[self.index_of(hash)]
    }

    #[inline]
    fn index_of(&self, hash: KeyHash) -> usize {
        // Shards grow alike, so nearly always they are all as wide and this is the one.
        let guess = ShardRange::ALL.part_of(hash, self.slots.len());
        if self.slots[guess].range().hashes().contains(&hash) {
            return guess;
        }
        self.slots.partition_point(|slot| slot.range().first() <= hash) - 1
    }

    /// The slots that have a hash in common with `range`.
    pub(crate) fn overlapping(&self, range: ShardRange) -> Range<usize> {
        self.index_of(*range.hashes().start())..self.index_of(*range.hashes().end()) + 1
    }

    /// The shards that hold `range`.
    pub(crate) fn shards(&self, range: ShardRange) -> Result<Vec<&Shard>, Error> {
        let slots = self.slots[self.overlapping(range)].iter();
        slots.map(|slot| slot.usable().ok_or(Error::Unavailable(slot.range()))).collect()
    }
}

impl Slot {
    pub(crate) fn empty(range: ShardRange, folded: u64) -> Self {
        let listing = Listing { range, file: None, cursor: Cursor::default(), folded };
        Self { listing, shard: Err(Arc::new(Error::Unavailable(range))) }
    }

    /// The hashes that it is for.
    #[inline]
    pub fn range(&self) -> ShardRange {
        self.listing.range
    }

    /// Its shard, unless that is missing or has been found damaged.
    pub fn facts(&self) -> Option<ShardFacts> {
        self.usable().map(Shard::facts)
    }

    #[inline]
    pub(crate) fn usable(&self) -> Option<&Shard> {
        self.shard.as_deref().ok().filter(|shard| !shard.is_damaged())
    }
}

/// One reader's handle on the latest view. Checking for a newer one is a single load.
#[derive(Clone)]
pub struct Views(pub(crate) Cache<Arc<ArcSwap<View>>, Arc<View>>);

impl Views {
    /// The latest view. The one before it is let go, so an idle reader should call this too.
    #[inline]
    pub fn latest(&mut self) -> &View {
        self.0.load()
    }
}
