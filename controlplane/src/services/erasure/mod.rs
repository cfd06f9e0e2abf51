//! Taking every trace of an erased link out of the store.
//!
//! What can be found by the link's id or key goes at once: its history's targets and its
//! index rows. The log, the imports' journals and the clicks must be searched, which a worker does. Until it
//! has, the erasure is in a queue, and a backup leaves out what the worker will.

mod redaction;

use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::LinkRef;
use atalho_link::{RegionId, Timestamp};
use atalho_model::{EntryRow, Event, EventKind, Record, key_of, short_id};
use atalho_replication::{Heartbeat, Regions, rewrite_entry};
use atalho_store::{Db, Queue, Segment, StoreError, TICK};
pub(crate) use redaction::Redaction;
use serde::{Deserialize, Serialize};

use crate::audit::LinkHistory;
use crate::clicks::Analytics;
use crate::handles::Handles;
use crate::repo::index::LinkIndex;
use crate::repo::{JournalRow, LinkRepo};
use crate::services::shared::WRITE_DEADLINE;

/// With several regions, rows from before an erasure may still come for this long.
const REPLICATION_MAX: Duration = Duration::from_secs(60 * 60);

/// One erased link, as it waits in the queue.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub(crate) short_id: String,
    pub(crate) link_id: String,
    generation: u32,
    /// The last change to the link, which is the erasure or later.
    changed_at: Timestamp,
}

impl Erasure {
    /// The one that `event` tells of, where its slug now has `held`.
    fn of(event: &Event, held: &Record) -> Option<Self> {
        let link_id = event.link_id.clone()?;
        // Its slug may have a new link by now.
        let generation = held.link.version.generation.saturating_sub((held.id != link_id).into());
        Some(Self { short_id: event.subject.clone(), link_id, generation, changed_at: event.at })
    }

    fn links(&self) -> impl Iterator<Item = LinkRef> + use<> {
        LinkRef { key: key_of(&self.short_id), generation: self.generation }.and_earlier()
    }

    pub(crate) fn queue(db: &Db, region: RegionId) -> Queue<Self> {
        Queue::new(db, format_args!("erasures/{}", region.0))
    }
}

/// Erases what an id or a key finds, queues the rest, and redacts the store for the worker.
pub(crate) struct Erasures {
    db: Db,
    regions: Arc<Regions>,
    index: Arc<LinkIndex>,
    link_repo: Arc<LinkRepo>,
    history: Arc<LinkHistory>,
    analytics: Arc<Analytics>,
}

impl Erasures {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            regions: handles.replication.regions.clone(),
            index: handles.index.clone(),
            link_repo: handles.link_repo.clone(),
            history: handles.history.clone(),
            analytics: handles.analytics.clone(),
        })
    }

    /// Erases what needs no search, and queues the rest. It is safe to repeat.
    pub(crate) async fn begin_erasure(&self, record: &Record) -> Result<(), StoreError> {
        let version = record.link.version;
        let erasure = Erasure {
            short_id: short_id(&record.link.key),
            link_id: record.id.clone(),
            generation: version.generation,
            changed_at: version.changed_at(),
        };
        self.queue_erasure(erasure).await
    }

    /// Every region does this, since each has the rows that it wrote before the others do.
    pub(crate) async fn follow_erasures(&self, events: &[Event]) -> Result<(), StoreError> {
        for event in events.iter().filter(|event| event.kind == EventKind::LinkErased) {
            let held = self.link_repo.get_or_salvage(&key_of(&event.subject)).await?.record;
            if let Some(erasure) = held.and_then(|held| Erasure::of(event, &held)) {
                self.queue_erasure(erasure).await?;
            }
        }
        Ok(())
    }

    async fn queue_erasure(&self, erasure: Erasure) -> Result<(), StoreError> {
        Erasure::queue(&self.db, self.regions.here)
            .push(vec![(Timestamp::ZERO, erasure.clone())])
            .await?;
        self.erase_traces(&erasure).await
    }

    pub(crate) async fn erase_traces(&self, erasure: &Erasure) -> Result<(), StoreError> {
        self.history.erase(&erasure.link_id).await?;
        let held = self.link_repo.get_or_salvage(&key_of(&erasure.short_id)).await?.record;
        let Some(tombstone) = held.filter(|held| held.id == erasure.link_id) else { return Ok(()) };
        self.index.erase(&tombstone).await
    }

    /// Returns once nothing of the links is left in the analytics engine.
    pub(crate) async fn erase_clicks(&self, erasures: &[&Erasure]) -> Result<(), StoreError> {
        if !self.analytics.has_engine() {
            return Ok(());
        }
        let links = erasures.iter().flat_map(|erasure| erasure.links()).collect();
        self.analytics.call(|engine| engine.erase(links)).await?;
        self.analytics.call(|engine| engine.overwrite_erased()).await
    }

    /// How long until every write from before now is in our store, if the regions are in touch.
    pub(crate) fn settling_time(&self) -> Duration {
        let is_alone = self.regions.ours().heard_from_all().is_none();
        if is_alone { WRITE_DEADLINE + 2 * TICK } else { REPLICATION_MAX }
    }

    /// Recovery may need an entry with an open write to log that write's event, so such an entry
    /// is redacted only for the erasures that are `settled`.
    pub(crate) async fn redact_store(
        &self,
        redaction: &Redaction,
        settled: &Redaction,
    ) -> Result<(), StoreError> {
        let (db, whole) = (&self.db, Segment { index: 0, count: 1 });
        let mut heartbeats = Vec::new();
        for &region in self.regions.membership().regions.keys() {
            heartbeats.extend(Heartbeat::all_of(db, region).await?);
        }
        let is_finished = |entry: &EntryRow| {
            let has_passed = |beat: &&Heartbeat| entry.sequence.0 < beat.oldest_open;
            heartbeats.iter().filter(has_passed).any(|beat| entry.is_by(beat.writer()))
        };
        db.for_each_page(whole, |entries: Vec<EntryRow>| async {
            for mut entry in entries {
                let redaction = if is_finished(&entry) { redaction } else { settled };
                if redaction.redact_entry(&mut entry) {
                    rewrite_entry(db, &entry).await?;
                }
            }
            Ok(())
        })
        .await?;
        db.for_each_page(whole, |rows: Vec<JournalRow>| async {
            for row in rows {
                if redaction.concerns_journal(&row) {
                    db.delete::<JournalRow>(&row.list, &row.entry).await?;
                }
            }
            Ok(())
        })
        .await
    }
}
