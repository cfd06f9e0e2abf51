//! Lists of links, newest first: all of them, each owner's, and each tag's within either.
//!
//! What a list has is only a hint: readers check it against the link. So an edit takes nothing away,
//! and instead notes the lists that the link has joined or left, where an [erasure](former) can find them.

mod former;
mod pages;
mod rows;
#[cfg(test)]
mod tests;
mod write;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{Layout, Record};
use atalho_store::{Db, Range, StoreError};
use futures_util::future::try_join_all;
use rand::RngExt;
use rows::{Form, STRIPES, bucket_of, millis_of};
pub(crate) use rows::{IndexRow, List, Listed};
use write::{Addition, IndexWriter, Removal};

pub(crate) const ID_CHARACTERS: usize = 24;
/// Only ids of the present go in pages. The rate of writes bounds how many of those share a slot,
/// while an import could give millions one date.
const PAGED_WITHIN: Duration = Duration::from_secs(60);

/// Makes links' ids, puts links on their lists, and reads a list a part at a time.
pub(crate) struct LinkIndex {
    db: Db,
    layout: Layout,
    writer: IndexWriter,
    last_ordinal: AtomicU64,
    imported: AtomicU64,
}

impl LinkIndex {
    pub(crate) fn new(db: Db, layout: Layout) -> Self {
        Self {
            imported: AtomicU64::new(db.process.draw(|random| random.random())),
            writer: IndexWriter::new(db.clone()),
            db,
            layout,
            last_ordinal: AtomicU64::new(0),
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

    /// Puts links that are being created on their lists. Each repeat of this takes more room.
    pub(crate) async fn add_new(&self, records: &[Record]) -> Result<(), StoreError> {
        let now = self.db.process.now().millis();
        let addition = |record: &Record| {
            let age = Duration::from_millis(now.abs_diff(millis_of(&record.id)));
            let is_paged = self.layout.is_compact() && age < PAGED_WITHIN;
            Addition {
                link: record.into(),
                form: if is_paged { Form::Paged } else { Form::Single },
                joined: List::all_with(record).map(|list| list.name()).collect(),
                noted: Vec::new(),
            }
        };
        self.writer.add(records.iter().map(addition).collect()).await
    }

    /// Puts `record` on the lists that it was not on `before`.
    pub(super) async fn add(
        &self,
        record: &Record,
        before: Option<&Record>,
    ) -> Result<(), StoreError> {
        let now = Vec::from_iter(List::all_with(record));
        let already = Vec::from_iter(before.into_iter().flat_map(List::all_with));
        let missing_from = |lists: &[List<'_>], others: &[List<'_>]| {
            Vec::from_iter(lists.iter().filter(|list| !others.contains(list)).map(List::name))
        };
        let (joined, left) = (missing_from(&now, &already), missing_from(&already, &now));
        let noted = if before.is_some() { [joined.clone(), left].concat() } else { Vec::new() };
        if joined.is_empty() && noted.is_empty() {
            return Ok(());
        }
        self.writer
            .add(vec![Addition { link: record.into(), form: Form::Single, joined, noted }])
            .await
    }

    /// Takes a link that can no longer be revived off the lists of the tags that it had.
    pub(crate) async fn untag(&self, record: &Record) -> Result<(), StoreError> {
        let lists = List::all_with(record).filter(|list| list.tag.is_some());
        self.unlist(&record.id, lists.map(|list| list.name()).collect()).await
    }

    pub(crate) async fn remove(&self, record: &Record) -> Result<(), StoreError> {
        self.unlist(&record.id, List::all_with(record).map(|list| list.name()).collect()).await
    }

    async fn unlist(&self, link_id: &str, names: Vec<String>) -> Result<(), StoreError> {
        let removal = |name| Removal { link_id: link_id.into(), name };
        self.writer.remove(names.into_iter().map(removal).collect()).await
    }

    /// Up to `limit` ids below `before`, highest first and all from one bucket. None at the list's end.
    /// An id comes more than once if it was tried with several keys.
    pub(crate) async fn next(
        &self,
        list: &List<'_>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Listed>, StoreError> {
        let name = list.name();
        // '/' sorts just after the '.' in the name of a stripe.
        let mut after = before.map(|id| bucket_of(id) + "/");
        loop {
            let newest =
                Range { after, descending: true, limit: (2 * STRIPES).into(), ..Range::all(&name) };
            let stripes = self.db.range::<IndexRow>(newest).await?;
            let Some((bucket, _)) = stripes.first().and_then(|newest| newest.item.split_once('.'))
            else {
                return Ok(Vec::new());
            };
            let stripes = stripes.iter().filter(|stripe| stripe.item.starts_with(bucket));
            let reads = stripes.map(|stripe| self.read_stripe(&name, &stripe.item, before, limit));
            let mut links = Vec::from_iter(try_join_all(reads).await?.into_iter().flatten());
            if !links.is_empty() {
                links.sort_by(|a, b| b.cmp(a));
                links.dedup();
                let ids = links.chunk_by(|a, b| a.id == b.id).take(limit as usize);
                links.truncate(ids.map(<[_]>::len).sum());
                return Ok(links);
            }
            after = Some(bucket.into());
        }
    }

    async fn read_stripe(
        &self,
        name: &str,
        stripe: &str,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Listed>, StoreError> {
        let partition = [stripe, name].concat();
        if Form::of(stripe) == Form::Paged {
            return pages::read(&self.db, &partition, before, limit as usize).await;
        }
        let range = Range { partition, after: before.map(String::from), descending: true, limit };
        let listed =
            |row: IndexRow| Listed { id: row.item, short_id: row.short_id.unwrap_or_default() };
        Ok(self.db.range(range).await?.into_iter().map(listed).collect())
    }
}
