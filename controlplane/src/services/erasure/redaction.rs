//! What is taken out of a row because it tells of an erased link.

use std::collections::{BTreeMap, BTreeSet};

use atalho_analytics::LinkRef;
use atalho_link::Timestamp;
use atalho_model::{EntryRow, Event, EventKind, Record, short_id};
use atalho_replication::RegionState;
use atalho_store::{Db, Range, Row, Segment, StoreError, Stored, Table, from_row, to_row};
use parking_lot::Mutex;

use super::Erasure;
use crate::audit::HistoryRow;
use crate::repo::JournalRow;
use crate::repo::index::IndexRow;

/// Some erasures. Each also covers the links that had its key before.
pub(crate) struct Redaction {
    /// The latest of each key.
    by_key: BTreeMap<String, Erasure>,
    link_ids: BTreeSet<String>,
}

impl Redaction {
    pub(crate) fn of(erasures: impl Iterator<Item = Erasure>) -> Self {
        let mut all = Vec::from_iter(erasures);
        all.sort_by_key(|erasure| (erasure.generation, erasure.changed_at));
        Self {
            link_ids: all.iter().map(|erasure| erasure.link_id.clone()).collect(),
            by_key: all.into_iter().map(|erasure| (erasure.short_id.clone(), erasure)).collect(),
        }
    }

    /// Those of every region that are not finished.
    pub(crate) async fn pending(db: &Db) -> Result<Self, StoreError> {
        let mut all = Vec::new();
        for region_state in db.range::<RegionState>(Range::all(db.cluster)).await? {
            all.extend(Erasure::queue(db, region_state.region()).peek().await?);
        }
        Ok(Self::of(all.into_iter()))
    }

    /// Those, and the finished ones since `time`, as far as links' histories still have them.
    pub(crate) async fn since(db: &Db, time: Timestamp) -> Result<Self, StoreError> {
        let all = Mutex::new(Vec::from_iter(Self::pending(db).await?.by_key.into_values()));
        db.for_each_page(Segment { index: 0, count: 1 }, |rows: Vec<HistoryRow>| async {
            for HistoryRow { event, .. } in rows {
                if event.kind == EventKind::LinkErased && event.at >= time {
                    let rows = db.whole_range::<Record>(Range::all(&event.subject)).await?;
                    let held = rows.iter().max_by_key(|row| row.link.version);
                    all.lock().extend(held.and_then(|held| Erasure::of(&event, held)));
                }
            }
            Ok(())
        })
        .await?;
        Ok(Self::of(all.into_inner().into_iter()))
    }

    /// Those whose clicks go.
    pub(crate) fn links(&self) -> Vec<LinkRef> {
        self.by_key.values().flat_map(Erasure::links).collect()
    }

    /// A row of any table, as it will be once these are finished. None if it will be gone.
    pub(crate) fn apply(&self, table: &Table, row: Row) -> Option<Row> {
        if self.by_key.is_empty() {
            Some(row)
        } else if let Some(mut entry) = read::<EntryRow>(table, &row) {
            Some(if self.redact_entry(&mut entry) { to_row(&entry) } else { row })
        } else if self.by_key.contains_key(table.key_of(&row).0)
            && let Some(record) = read::<Record>(table, &row)
        {
            // The row of a region that is behind, or gone.
            Some(if self.concerns(&record) { to_row(&record.tombstone()) } else { row })
        } else if let Some(mut history) = read::<HistoryRow>(table, &row) {
            Some(if self.redact_event(&mut history.event) { to_row(&history) } else { row })
        } else if let Some(index) = read::<IndexRow>(table, &row) {
            index.redacted(|id| self.link_ids.contains(id)).as_ref().map(to_row)
        } else {
            let is_gone = read(table, &row).is_some_and(|journal| self.concerns_journal(&journal));
            (!is_gone).then_some(row)
        }
    }

    /// Says whether that changed it. Whoever reads it lacks a version that the tombstone beats anyway.
    pub(super) fn redact_entry(&self, entry: &mut EntryRow) -> bool {
        let before = entry.links.len() + entry.intents.len();
        entry.links.retain(|record| !self.concerns(record));
        entry.intents.retain(|intent| !self.concerns(&intent.record));
        let events = entry.events.iter_mut().map(|event| self.redact_event(event));
        events.filter(|&changed| changed).count() > 0
            || entry.links.len() + entry.intents.len() < before
    }

    pub(super) fn concerns_journal(&self, row: &JournalRow) -> bool {
        row.updated.iter().flatten().any(|record| self.concerns(record))
    }

    fn concerns(&self, Record { link, .. }: &Record) -> bool {
        let erasure = self.by_key.get(&short_id(&link.key));
        !link.behaviour.tombstone
            && erasure.is_some_and(|erasure| link.version.generation <= erasure.generation)
    }

    fn redact_event(&self, event: &mut Event) -> bool {
        let is_erased = event.link_id.as_ref().is_some_and(|id| self.link_ids.contains(id))
            || self
                .by_key
                .get(&event.subject)
                .is_some_and(|erasure| event.at <= erasure.changed_at);
        is_erased && event.urls.take().is_some()
    }
}

/// None unless the row is of that type, and can be read.
fn read<T: Stored>(table: &Table, row: &Row) -> Option<T> {
    (table.name == T::TABLE.name).then(|| from_row(row).ok())?
}
