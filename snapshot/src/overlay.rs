//! The links that changed since their shard was written. Cloning it is cheap, so that every view
//! can have its own.

use std::sync::Arc;

use atalho_link::{KeyRef, Link};
use imbl::OrdMap;

use crate::{KeyHash, ShardRange};

/// What an entry costs beside its slug and target: itself, its share of the tree, and what the
/// allocator adds to three allocations.
const ENTRY_BYTES: u64 = size_of::<Entry>() as u64 + 112;

#[derive(Clone, Default)]
pub(crate) struct Overlay {
    /// Nearly always one entry for each hash.
    entries: OrdMap<KeyHash, Arc<[Entry]>>,
    bytes: u64,
}

#[derive(Clone)]
struct Entry {
    link: Link,
    /// Where in the log its delta ends.
    position: u64,
}

impl Overlay {
    #[inline]
    pub(crate) fn get(&self, hash: KeyHash, key: KeyRef<'_>) -> Option<&Link> {
        let mut links = self.entries.get(&hash)?.iter().map(|entry| &entry.link);
        links.find(|link| link.key.borrowed() == key)
    }

    /// Puts `link` in the place of whatever has its key.
    pub(crate) fn insert(&mut self, hash: KeyHash, link: Link, position: u64) {
        let mut entries = self.remove_where(hash, |entry| entry.link.key == link.key);
        self.bytes += weight(&link);
        entries.push(Entry { link, position });
        self.entries.insert(hash, entries.into());
    }

    /// Forgets what a new shard for `range` holds: the entries up to `position`.
    pub(crate) fn forget(&mut self, range: ShardRange, position: u64) {
        let hashes: Vec<_> = self.entries.range(range.hashes()).map(|(&hash, _)| hash).collect();
        for hash in hashes {
            let kept = self.remove_where(hash, |entry| entry.position <= position);
            if kept.is_empty() {
                self.entries.remove(&hash);
            } else {
                self.entries.insert(hash, kept.into());
            }
        }
    }

    /// The entries of `hash` that stay, for the caller to put back.
    fn remove_where(&mut self, hash: KeyHash, goes: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let mut kept = Vec::new();
        for entry in self.entries.get(&hash).into_iter().flat_map(|entries| entries.iter()) {
            if goes(entry) {
                self.bytes -= weight(&entry.link);
            } else {
                kept.push(entry.clone());
            }
        }
        kept
    }

    pub(crate) fn within(&self, range: ShardRange) -> impl Iterator<Item = (KeyHash, &Link)> {
        let entries = self.entries.range(range.hashes());
        entries.flat_map(|(&hash, entries)| entries.iter().map(move |entry| (hash, &entry.link)))
    }

    pub(crate) fn links(&self) -> u64 {
        self.entries.len() as u64
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }
}

fn weight(link: &Link) -> u64 {
    ENTRY_BYTES
        + (link.key.slug.as_str().len() + link.target.as_str().len() + link.options.as_str().len())
            as u64
}
