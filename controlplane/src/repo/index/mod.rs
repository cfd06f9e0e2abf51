//! Lists of links, newest first: all of them, each owner's, and each tag's within either.
//!
//! A list is cut into buckets of about an hour, and a bucket into stripes, so that no partition
//! grows without end or takes every write. The list's own partition names the stripes in use. A row
//! is only a hint: readers check it against the link. So an edit takes none away, and instead notes the
//! lists that the link has joined or left, where an [erasure](former) can find them.

mod former;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{Record, short_id};
use atalho_store::{Db, Kind, Range, StoreError, Stored, Table, Writes};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::time::Instant;

pub(crate) const ID_CHARACTERS: usize = 24;
const STRIPES: u8 = 4;
/// Stripes remembered as listed. When it is full it is emptied, and some are listed twice.
const KNOWN_STRIPES_MAX: usize = 65_536;
/// A stripe is listed again after this long, since an erasure may take a stripe off its list.
const STRIPES_KNOWN_FOR: Duration = Duration::from_secs(2);

/// The links of an owner, with a tag, both, or all links.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct List<'a> {
    pub(crate) owner: Option<&'a str>,
    pub(crate) tag: Option<&'a str>,
}

impl<'a> List<'a> {
    /// Every list that `record` is on.
    fn all_with(record: &'a Record) -> impl Iterator<Item = Self> {
        let tags = [None].into_iter().chain(record.tags.iter().map(|tag| Some(&**tag)));
        tags.flat_map(|tag| [None, Some(&*record.owner)].map(|owner| Self { owner, tag }))
    }

    /// The partition that names the list's stripes or, given one, that holds that stripe.
    fn partition(&self, stripe: &str) -> String {
        match (self.owner, self.tag) {
            (None, None) => format!("{stripe}:all"),
            (Some(owner), None) => format!("{stripe}:owner:{owner}"),
            (None, Some(tag)) => format!("{stripe}:tag:{tag}"),
            (Some(owner), Some(tag)) => format!("{stripe}:both:{}:{owner}:{tag}", owner.len()),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexRow {
    list: String,
    /// A link's id, or the name of a stripe.
    pub(crate) item: String,
    pub(crate) short_id: Option<String>,
}

impl Stored for IndexRow {
    const TABLE: &'static Table = &Table {
        name: "link_index",
        writes: Writes::Plain,
        partition: "list",
        sort: "item",
        fields: &[("short_id", Kind::Text)],
    };
}

/// Makes links' ids, puts links on their lists, and reads a list a page at a time.
pub(crate) struct LinkIndex {
    db: Db,
    /// Each with the time at which it was listed.
    known_stripes: Mutex<HashMap<String, Instant>>,
    last_ordinal: AtomicU64,
    imported: AtomicU64,
    /// The rows that gather while a put is under way.
    next: Mutex<Arc<PendingRows>>,
    permit: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(crate) struct PendingRows {
    rows: Mutex<Vec<IndexRow>>,
    outcome: OnceCell<Result<(), StoreError>>,
}

impl LinkIndex {
    pub(crate) fn new(db: Db) -> Self {
        Self {
            imported: AtomicU64::new(db.process.draw(|random| random.random())),
            db,
            known_stripes: Mutex::default(),
            last_ordinal: AtomicU64::new(0),
            next: Mutex::default(),
            permit: Default::default(),
        }
    }

    /// A link's id: its time and a count that orders those of one millisecond, then 32 random bits.
    pub(crate) fn link_id(&self) -> String {
        let (process, last) = (&self.db.process, &self.last_ordinal);
        let now = process.now().millis() << 16;
        let next = |last: u64| (last + 1).max(now);
        let ordinal = next(last.update(Relaxed, Relaxed, next));
        format!("{ordinal:016x}{:08x}", process.draw(|random| random.random::<u32>()))
    }

    /// An imported link's id: the time of its creation, and a count from a random start, so that it is
    /// listed by its age. With a `suffix`, it ends in that.
    pub(crate) fn imported_id(&self, created_at: Timestamp, suffix: Option<u32>) -> String {
        let count = self.imported.fetch_add(1, Relaxed);
        let rest = suffix.map_or(count, |suffix| count << 32 | u64::from(suffix));
        format!("{:012x}{:012x}", created_at.millis(), rest & 0xffff_ffff_ffff)
    }

    /// Puts `record` on the lists that it was not on `before`.
    pub(super) async fn add(
        &self,
        record: &Record,
        before: Option<&Record>,
    ) -> Result<(), StoreError> {
        self.add_all(std::slice::from_ref(record), before).await
    }

    pub(crate) async fn add_all(
        &self,
        records: &[Record],
        before: Option<&Record>,
    ) -> Result<(), StoreError> {
        let already = Vec::from_iter(before.into_iter().flat_map(List::all_with));
        let (mut rows, mut newly_listed, began) = (Vec::new(), HashSet::new(), Instant::now());
        for record in records {
            if before.is_some() {
                let now = Vec::from_iter(List::all_with(record));
                let changed = already
                    .iter()
                    .chain(&now)
                    .filter(|list| already.contains(list) != now.contains(list));
                rows.extend(changed.map(|list| former::note(&record.id, &list.partition(""))));
            }
            let stripe = stripe_of(&record.id);
            for list in List::all_with(record).filter(|list| !already.contains(list)) {
                let partition = list.partition(&stripe);
                if self
                    .known_stripes
                    .lock()
                    .get(&partition)
                    .is_none_or(|at| at.elapsed() >= STRIPES_KNOWN_FOR)
                    && newly_listed.insert(partition.clone())
                {
                    rows.push(IndexRow {
                        list: list.partition(""),
                        item: stripe.clone(),
                        short_id: None,
                    });
                }
                rows.push(IndexRow {
                    list: partition,
                    item: record.id.clone(),
                    short_id: Some(short_id(&record.link.key)),
                });
            }
        }
        if !rows.is_empty() {
            self.put_with_others(rows).await?;
        }
        let mut known = self.known_stripes.lock();
        if known.len() >= KNOWN_STRIPES_MAX {
            known.clear();
        }
        known.extend(newly_listed.into_iter().map(|partition| (partition, began)));
        Ok(())
    }

    /// Takes a link that can no longer be revived off the lists of the tags that it had.
    pub(crate) async fn untag(&self, record: &Record) -> Result<(), StoreError> {
        self.unlist(record, |list| list.tag.is_some()).await
    }

    pub(crate) async fn remove(&self, record: &Record) -> Result<(), StoreError> {
        self.unlist(record, |_| true).await
    }

    async fn unlist(
        &self,
        record: &Record,
        chosen: fn(&List<'_>) -> bool,
    ) -> Result<(), StoreError> {
        let stripe = stripe_of(&record.id);
        let partitions = Vec::from_iter(
            List::all_with(record).filter(chosen).map(|list| list.partition(&stripe)),
        );
        let deletes =
            partitions.iter().map(|partition| self.db.delete::<IndexRow>(partition, &record.id));
        try_join_all(Vec::from_iter(deletes)).await.map(drop)
    }

    async fn put_with_others(&self, rows: Vec<IndexRow>) -> Result<(), StoreError> {
        let batch = {
            let next = self.next.lock();
            next.rows.lock().extend(rows);
            next.clone()
        };
        // Any of those who wait can do it, so none depends on another not being cancelled.
        let put = async || {
            let _permit = self.permit.lock().await;
            let rows = {
                let mut next = self.next.lock();
                if Arc::ptr_eq(&next, &batch) {
                    *next = Arc::default();
                }
                batch.rows.lock().clone()
            };
            self.db.put(&rows).await
        };
        batch.outcome.get_or_init(put).await.clone()
    }

    /// Up to `limit` rows with ids below `before`, all from one bucket. None at the list's end.
    pub(crate) async fn next(
        &self,
        list: &List<'_>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<IndexRow>, StoreError> {
        let below = |partition, after, limit| {
            self.db.range::<IndexRow>(Range { partition, after, descending: true, limit })
        };
        // '/' sorts just after the '.' in the name of a stripe.
        let mut after = before.map(|id| bucket_of(id) + "/");
        loop {
            let stripes = below(list.partition(""), after, STRIPES.into()).await?;
            let Some((bucket, _)) = stripes.first().and_then(|newest| newest.item.split_once('.'))
            else {
                return Ok(Vec::new());
            };
            let stripes = stripes.iter().filter(|stripe| stripe.item.starts_with(bucket));
            let reads = stripes
                .map(|stripe| below(list.partition(&stripe.item), before.map(String::from), limit));
            let mut rows: Vec<_> = try_join_all(reads).await?.into_iter().flatten().collect();
            if !rows.is_empty() {
                rows.sort_by(|a, b| b.item.cmp(&a.item));
                rows.truncate(limit as usize);
                return Ok(rows);
            }
            after = Some(bucket.into());
        }
    }
}

/// The 2^22 milliseconds, or 70 minutes, in which an id was made.
fn bucket_of(id: &str) -> String {
    format!("{:07x}", millis_of(id) >> 22)
}

/// Stripes take turns every 128 ms, so that rows which are put together share a partition.
fn stripe_of(id: &str) -> String {
    format!("{}.{}", bucket_of(id), (millis_of(id) >> 7) % u64::from(STRIPES))
}

fn millis_of(id: &str) -> u64 {
    id.get(..12).and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use atalho_store::Process;
    use atalho_store_sqlite::Sqlite;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_list_runs_newest_first_across_buckets_and_stripes() {
        let folder = tempfile::tempdir().unwrap();
        let index = LinkIndex::new(Db::new(
            Arc::new(Sqlite::open(&folder.path().join("db")).unwrap()),
            Process::real(),
        ));
        index.db.store.prepare(&[IndexRow::TABLE]).await.unwrap();
        // Six to a bucket, and then one each in buckets far apart.
        let ids =
            Vec::from_iter((0..40u64).map(|n| {
                format!("{:016x}{n:08x}", (n.pow(1 + u32::from(n > 30)) * 700_000) << 16)
            }));
        for id in &ids {
            let row = json!({"short_id": id, "link_id": id, "long_url": "tel:1", "created_at": 0,
                             "owner_id": "o", "region": "r", "request_id": "q"});
            index.add(&serde_json::from_value(row).unwrap(), None).await.unwrap();
        }
        for limit in [1, 4, 100] {
            let mut seen: Vec<String> = Vec::new();
            while let rows = index
                .next(&List { owner: None, tag: None }, seen.last().map(|id| &**id), limit)
                .await
                .unwrap()
                && !rows.is_empty()
            {
                seen.extend(rows.into_iter().map(|row| row.item));
            }
            assert!(seen.iter().rev().eq(&ids));
        }
    }
}
