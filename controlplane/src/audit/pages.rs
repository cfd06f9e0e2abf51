//! Each region's events, in numbered pages, in the order that they were recorded, and how far its
//! log consumer has come.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::RegionId;
use atalho_model::{Event, Layout};
use atalho_replication::{Log, Regions, Replication};
use atalho_snapshot::Cursor;
use atalho_store::{
    Db, HexKey, Kind, PURGE_AT, Packed, Process, REQUEST_ID, Range, StoreError, Stored, TICK,
    Table, Writes,
};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::metrics::Metrics;
use crate::settings::Settings;

pub(crate) const PARTITION_PAGES: u64 = 256;
/// Once the log consumer has caught up, it lets entries gather for this long, so that they share rows.
pub(crate) const LINGER: Duration = Duration::from_millis(200);

/// It is written once. Its cursor says where the next begins, so no entry is recorded twice.
#[derive(Serialize, Deserialize)]
pub(crate) struct EventPage {
    run: String,
    pub(crate) page: HexKey,
    request_id: String,
    /// In the compact layout they are in `packed`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    events: Vec<Event>,
    packed: Option<Packed<Vec<Event>>>,
    cursor: Cursor,
    pub(crate) purge_at: u64,
}

impl Stored for EventPage {
    const TABLE: &'static Table = &Table {
        name: "events",
        writes: Writes::Conditional,
        partition: "run",
        sort: "page",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("events", Kind::Json),
            ("packed", Kind::Bytes),
            ("cursor", Kind::Json),
            (PURGE_AT, Kind::Integer),
        ],
    };

    /// Readers would wait at a page that is missing.
    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"events": [], "packed": null, "cursor": Cursor::default()})
    }
}

impl EventPage {
    pub(crate) fn into_events(self) -> Vec<Event> {
        self.packed.map_or(self.events, |Packed(events)| events)
    }

    /// The store's partition that has `page`.
    pub(crate) fn run_of(db: &Db, region: RegionId, page: u64) -> String {
        format!("{}/{}/{}", db.cluster, region.0, page / PARTITION_PAGES)
    }

    /// Some pages from `first` on, out of one partition, and the first page of the next.
    pub(crate) async fn read(
        db: &Db,
        region: RegionId,
        first: u64,
        limit: u32,
    ) -> Result<(Vec<Self>, u64), StoreError> {
        let after = first.checked_sub(1).map(|page| HexKey(page).into());
        let pages =
            db.range(Range { after, limit, ..Range::all(Self::run_of(db, region, first)) }).await?;
        Ok((pages, (first / PARTITION_PAGES + 1).saturating_mul(PARTITION_PAGES)))
    }
}

/// How far a region's log consumer has come. It may be one page behind.
#[derive(Serialize, Deserialize)]
pub(crate) struct ConsumerOffset {
    cluster: HexKey,
    region_id: HexKey,
    request_id: String,
    pub(crate) cursor: Cursor,
    pub(crate) pages: u64,
}

impl Stored for ConsumerOffset {
    const TABLE: &'static Table = &Table {
        name: "clerks",
        writes: Writes::ConditionalInEveryRegion,
        partition: "cluster",
        sort: "region_id",
        fields: &[(REQUEST_ID, Kind::Text), ("cursor", Kind::Json), ("pages", Kind::Integer)],
    };

    /// What the log still has is then recorded again.
    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"cursor": Cursor::default()})
    }
}

impl ConsumerOffset {
    pub(crate) async fn of(db: &Db, region: RegionId) -> Result<Self, StoreError> {
        let cluster = db.cluster;
        let region_id = HexKey(region.0.into());
        let stored = db.get(&cluster.to_string(), &region_id.to_string()).await?;
        Ok(stored.unwrap_or(Self {
            cluster,
            region_id,
            request_id: String::new(),
            cursor: Cursor::default(),
            pages: 0,
        }))
    }

    /// Ours, and in the logs of `wanted` regions as far as any log consumer has come.
    pub(crate) async fn resume(
        db: &Db,
        here: RegionId,
        wanted: impl Fn(RegionId) -> bool,
    ) -> Result<Self, StoreError> {
        let mut ours = Self::of(db, here).await?;
        while let Some(page) = db
            .get::<EventPage>(
                &EventPage::run_of(db, here, ours.pages),
                &HexKey(ours.pages).to_string(),
            )
            .await?
        {
            ours.cursor = ours.cursor.union(&page.cursor);
            ours.pages += 1;
        }
        for other in db.range::<Self>(Range::all(db.cluster)).await? {
            ours.cursor =
                ours.cursor.union(&other.cursor.only(|region| region != here && wanted(region)));
        }
        ours.save(db).await.map(|_| ours)
    }

    /// Records the `events` up to `cursor`. False if another log consumer has been at work.
    pub(crate) async fn advance(
        &mut self,
        pages: &EventPages,
        cursor: Cursor,
        mut events: Vec<Event>,
    ) -> Result<bool, StoreError> {
        let db = &pages.db;
        if !events.is_empty() {
            events.iter_mut().for_each(|event| event.urls = None);
            let count = events.len();
            if !pages.append(self.pages, events, cursor.clone()).await? {
                return Ok(false);
            }
            pages.metrics.events.inc_by(count as u64);
            self.pages += 1;
        }
        self.cursor = cursor;
        self.save(db).await
    }

    async fn save(&mut self, db: &Db) -> Result<bool, StoreError> {
        let expected = std::mem::replace(&mut self.request_id, db.process.request_id());
        db.compare_and_set_over(self, &expected).await
    }
}

/// Appends pages of events, and lets a reader wait for the latest.
pub(crate) struct EventPages {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    metrics: Arc<Metrics>,
    retention: Duration,
    layout: Layout,
}

impl EventPages {
    pub(crate) fn new(
        replication: &Replication,
        settings: &Settings,
        metrics: &Arc<Metrics>,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            metrics: metrics.clone(),
            retention: settings.audit_retention,
            layout: replication.cluster.layout,
        })
    }

    /// False if there is such a page already.
    async fn append(
        &self,
        page: u64,
        events: Vec<Event>,
        cursor: Cursor,
    ) -> Result<bool, StoreError> {
        let run = EventPage::run_of(&self.db, self.regions.here, page);
        let request_id = self.process.request_id();
        let purge_at = (self.process.now() + self.retention).seconds_rounded_up();
        let (events, packed) = if self.layout.is_compact() {
            (Vec::new(), Some(Packed(events)))
        } else {
            (events, None)
        };
        let page =
            EventPage { run, page: HexKey(page), request_id, events, packed, cursor, purge_at };
        self.db.compare_and_set(&page, None).await
    }

    /// Gives our region's log consumer a moment to record what has been acknowledged.
    pub(crate) async fn wait_for_consumer(&self) -> Result<(), StoreError> {
        let here = self.regions.here;
        self.log.poll(here).await?;
        let head = self.log.head().only(|region| region == here);
        let recorded = async {
            while !ConsumerOffset::of(&self.db, here).await?.cursor.covers(&head) {
                sleep(LINGER / 4).await;
            }
            Ok(())
        };
        timeout(2 * TICK, recorded).await.unwrap_or(Ok(()))
    }
}
