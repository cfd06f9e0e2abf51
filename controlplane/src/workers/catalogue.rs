//! Keeps the analytics engine's catalogue of links up to date from the log, or fills it from the store.
//!
//! Each region's leader puts in every region's changes, so none waits for another.

use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::{CatalogueEntry, LinkRef, Listing};
use atalho_model::{EntryRow, EventKind, Record};
use atalho_replication::{Job, Leadership, Log, ReadError, Regions, Worker};
use atalho_snapshot::Cursor;
use atalho_store::{Db, Segment, StoreError, TICK};
use futures_util::future::try_join_all;
use tokio::time::{Instant, timeout};

use crate::audit::LINGER;
use crate::clicks::{Analytics, link_ref};
use crate::handles::Handles;

const SEGMENTS: u32 = 4;
/// Links are gathered for one write, since each write of few dirties a page of an index for each.
/// It is made after [`LINGER`] and so much more for each link, or when somebody waits for it.
const LINGER_FOR_A_LINK: Duration = Duration::from_micros(50);
const GATHERED_BYTES_MAX: usize = 16 << 20;
/// About what an entry takes beside its text and its tags.
const ENTRY_BYTES: usize = 360;

pub(crate) struct CatalogueUpdater {
    db: Db,
    regions: Arc<Regions>,
    log: Arc<Log>,
    leadership: Arc<Leadership>,
    analytics: Arc<Analytics>,
}

impl CatalogueUpdater {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            regions: handles.replication.regions.clone(),
            log: handles.replication.log.clone(),
            leadership: handles.replication.leadership.clone(),
            analytics: handles.analytics.clone(),
        })
    }
}

impl Worker for CatalogueUpdater {
    const NAME: &str = "keep the catalogue of links";

    fn pause(&self) -> Duration {
        TICK / 4
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        let held = self.analytics.catalogued().await?;
        // It may have versions that the store has lost, and which nothing in the store would replace.
        let is_ahead = match &held {
            Some(cursor) => self.regions.is_behind_for_good(cursor).await?,
            None => false,
        };
        let mut cursor = match held {
            _ if is_ahead || self.analytics.is_rebuild_wanted().await? => {
                self.analytics.clear_catalogue().await?;
                self.fill().await?
            }
            Some(cursor) if cursor.covers(&self.log.floor()) => cursor,
            _ => self.fill().await?,
        };
        let mut asked_at = Instant::now();
        while self.leadership.is_leader(Job::Maintenance) {
            let changed = self.log.changed();
            let head = self.log.head();
            if asked_at.elapsed() >= TICK {
                asked_at = Instant::now();
                if self.analytics.is_rebuild_wanted().await? {
                    break;
                }
            } else if cursor.covers(&head) {
                drop(timeout(TICK, changed).await);
                continue;
            }
            // Another region's leader has cleared it.
            if self.analytics.catalogued().await?.is_none() {
                break;
            } else if cursor.covers(&head) {
                continue;
            }
            match self.follow(&mut cursor).await {
                Err(ReadError::Store(error)) => return Err(error),
                Err(ReadError::BelowFloor) => break,
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

impl CatalogueUpdater {
    /// The scan is no picture of one moment, but the entries after its cursor put right what it misses.
    async fn fill(&self) -> Result<Cursor, StoreError> {
        let cursor = self.log.in_store();
        let put = |records: Vec<Record>| self.put(records.iter().map(entry_of).collect());
        let scan = |index| self.db.for_each_page(Segment { index, count: SEGMENTS }, put);
        try_join_all((0..SEGMENTS).map(scan)).await?;
        self.analytics.set_catalogued(&cursor).await.map(|()| cursor)
    }

    async fn follow(&self, cursor: &mut Cursor) -> Result<(), ReadError> {
        let (mut gathered, began, mut is_wanted) = (Gathered::default(), Instant::now(), false);
        loop {
            let head = self.log.head();
            while !gathered.is_full()
                && !cursor.covers(&head)
                && let steps @ [_, ..] = &*self.log.follow(cursor, |_| true).await?
            {
                steps.iter().filter_map(|step| step.row()).for_each(|row| gathered.add(row));
                steps.iter().for_each(|step| step.advance_cursor(cursor));
            }
            let links = gathered.entries.len().try_into().unwrap_or(u32::MAX);
            let is_due = began.elapsed() >= (LINGER + LINGER_FOR_A_LINK * links).min(2 * TICK);
            if is_due || is_wanted || gathered.is_full() {
                break;
            }
            // Often, while the log still has the entries in memory.
            is_wanted =
                timeout(LINGER / 4, self.analytics.catalogue_wanted.notified()).await.is_ok();
        }
        self.put(gathered.entries).await?;
        if !gathered.erased.is_empty() {
            self.analytics.call(|engine| engine.erase(gathered.erased)).await?;
        }
        Ok(self.analytics.set_catalogued(cursor).await?)
    }

    async fn put(&self, entries: Vec<CatalogueEntry>) -> Result<(), StoreError> {
        if entries.is_empty() {
            return Ok(());
        }
        self.analytics.call(|engine| engine.catalogue(entries)).await
    }
}

#[derive(Default)]
struct Gathered {
    entries: Vec<CatalogueEntry>,
    erased: Vec<LinkRef>,
    bytes: usize,
}

impl Gathered {
    fn add(&mut self, row: &EntryRow) {
        for entry in row.links.iter().map(|record| entry_of(record)) {
            let text = entry.listing.as_ref().map_or(0, |listing| listing.text.len());
            self.bytes +=
                ENTRY_BYTES + text + entry.tags.iter().map(String::capacity).sum::<usize>();
            self.entries.push(entry);
        }
        self.erased.extend(erased_in(row).flat_map(LinkRef::and_earlier));
    }

    fn is_full(&self) -> bool {
        self.bytes >= GATHERED_BYTES_MAX
    }
}

fn entry_of(record: &Record) -> CatalogueEntry {
    CatalogueEntry {
        link: link_ref(record),
        version: record.link.version,
        link_id: record.id.clone(),
        // A link whose import was undone is nobody's.
        owner: (!record.link.behaviour.withdrawn).then(|| record.owner.clone()),
        tags: record.tags.clone(),
        listing: Listing::of(&record.link, record.title.as_deref(), &record.tags),
    }
}

/// The worker for erasures sees to these too, but later.
fn erased_in(row: &EntryRow) -> impl Iterator<Item = LinkRef> {
    let erasures = row.events.iter().filter(|event| event.kind == EventKind::LinkErased);
    erasures.filter_map(|event| {
        row.links
            .iter()
            .find(|record| event.link_id.as_ref() == Some(&record.id))
            .map(|record| link_ref(record))
    })
}
