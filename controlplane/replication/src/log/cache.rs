//! The entries that are kept in memory.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Key;
use atalho_model::{Position, Record};
use atalho_snapshot::Cursor;

use super::entry::Entry;

/// Entries that the store has too, kept so that a follower who keeps up never reads it.
const RECENT_BYTES_MAX: usize = 16 << 20;
/// A follower who is further behind is not keeping up. At a few writes a second, the bytes alone
/// would let memory climb for most of an hour.
const RECENT_FOR: Duration = Duration::from_secs(30);
/// Entries of other regions that may not be in our store yet. With this much, we take no more.
const UNSTORED_BYTES_MAX: usize = 64 << 20;

#[derive(Default)]
pub(super) struct EntryCache {
    entries: BTreeMap<Position, Arc<Entry>>,
    /// Those that may be dropped, oldest first.
    recent: VecDeque<Arc<Entry>>,
    recent_bytes: usize,
    unstored: Vec<Arc<Entry>>,
    unstored_bytes: usize,
    /// Where the highest version of each key is among the unstored entries.
    newest: HashMap<Key, (Arc<Entry>, usize)>,
}

impl EntryCache {
    pub(super) fn add_stored(&mut self, entry: Arc<Entry>) {
        self.recent.push_back(entry.clone());
        self.recent_bytes += entry.bytes;
        self.entries.insert(entry.position, entry);
        while let Some(oldest) = self.recent.pop_front_if(|oldest| {
            self.recent_bytes > RECENT_BYTES_MAX || oldest.since.elapsed() > RECENT_FOR
        }) {
            self.recent_bytes -= oldest.bytes;
            self.entries.remove(&oldest.position);
        }
    }

    pub(super) fn has_capacity(&self) -> bool {
        self.unstored_bytes < UNSTORED_BYTES_MAX
    }

    pub(super) fn add_unstored(&mut self, entry: Arc<Entry>) {
        for (index, link) in entry.row.links.iter().map(|record| &record.link).enumerate() {
            if link.supersedes(self.unstored(&link.key).map(|held| held.link.version)) {
                self.newest.insert(link.key.clone(), (entry.clone(), index));
            }
        }
        self.unstored_bytes += entry.bytes;
        self.unstored.push(entry.clone());
        self.entries.insert(entry.position, entry);
    }

    /// Notes that the store now has every entry within `stored`.
    pub(super) fn settle(&mut self, stored: &Cursor) {
        let is_stored =
            |entry: &mut Arc<Entry>| stored.get(entry.position.writer) >= entry.position.sequence;
        for entry in Vec::from_iter(self.unstored.extract_if(.., is_stored)) {
            for key in entry.row.links.iter().map(|record| &record.link.key) {
                if self.newest.get(key).is_some_and(|(holder, _)| Arc::ptr_eq(holder, &entry)) {
                    self.newest.remove(key);
                }
            }
            self.unstored_bytes -= entry.bytes;
            self.add_stored(entry);
        }
    }

    pub(super) fn unstored(&self, key: &Key) -> Option<&Record> {
        self.newest.get(key).map(|(entry, index)| &*entry.row.links[*index])
    }

    /// The entries from `first` on, without a gap.
    pub(super) fn run_from(&self, first: Position) -> impl Iterator<Item = Arc<Entry>> {
        let expected =
            (first.sequence..=u64::MAX).map(move |sequence| Position { sequence, ..first });
        let pairs = self.entries.range(first..).zip(expected);
        pairs.map_while(|((&at, entry), expected)| (at == expected).then(|| entry.clone()))
    }
}

#[cfg(test)]
mod tests {
    use atalho_snapshot::WriterId;
    use atalho_store::HexKey;
    use serde_json::json;

    use super::*;

    fn entry(sequence: u64) -> Arc<Entry> {
        let sequence = String::from(HexKey(sequence));
        let row = json!({"run": "", "sequence": sequence, "request_id": "", "written_at": 0});
        Entry::new(WriterId(1), serde_json::from_value(row).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_entry_is_dropped_but_only_once_the_store_has_it() {
        let (mut cache, [stored, unstored]) = (EntryCache::default(), [1, 2].map(entry));
        cache.add_stored(stored);
        cache.add_unstored(unstored);
        let kept = |cache: &EntryCache| Vec::from_iter(cache.entries.keys().map(|at| at.sequence));
        tokio::time::advance(RECENT_FOR).await;
        cache.add_stored(entry(3));
        assert_eq!(kept(&cache), [1, 2, 3]);
        tokio::time::advance(RECENT_FOR).await;
        cache.add_stored(entry(4));
        assert_eq!(kept(&cache), [2, 3, 4]);
        assert_eq!(cache.recent_bytes, 2 * entry(0).bytes);
    }
}
