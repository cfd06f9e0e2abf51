//! Brings a store up to what erasures need, if release 0.1.0 has written it.
//!
//! That release noted none of the lists that a link left, and left traces of the links that it erased.
//! This runs once, beside all other work, a part at a time. A part that is cut short is done again.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_model::key_of;
use atalho_replication::{Job, Leadership, Worker};
use atalho_store::{Db, QueueRow, Segment, StoreError, Stored, TICK, Table};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::audit::HistoryRow;
use crate::handles::Handles;
use crate::repo::LinkRepo;
use crate::repo::index::{IndexRow, LinkIndex};
use crate::services::Services;
use crate::services::erasure::Erasures;

const SEGMENTS: u32 = 16;
/// Stripes that are off their lists at once, until it is sure that nobody was adding to them.
const UNLISTED_MAX: usize = 10_000;

/// Notes former lists and queues old erasures, a segment of the store at a time.
pub(crate) struct EarlierErasures {
    db: Db,
    leadership: Arc<Leadership>,
    index: Arc<LinkIndex>,
    link_repo: Arc<LinkRepo>,
    erasures: Arc<Erasures>,
    scan_rate: NonZero<u32>,
    /// Of all parts together, as far as this process knows.
    segments_done: AtomicU32,
}

impl EarlierErasures {
    pub(crate) fn new(handles: &Handles, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            leadership: handles.replication.leadership.clone(),
            index: handles.index.clone(),
            link_repo: handles.link_repo.clone(),
            erasures: services.erasures.clone(),
            scan_rate: handles.settings.scan_rate,
            segments_done: AtomicU32::new(0),
        })
    }
}

impl Worker for EarlierErasures {
    const NAME: &str = "finish the erasures of an earlier release";

    fn pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        // The lists first, since an erasure needs their notes.
        let parts = [("former-lists", true), ("erased-links", false)];
        while let next = self.segments_done.load(Relaxed)
            && let Some(&(part, of_lists)) = parts.get((next / SEGMENTS) as usize)
            && self.leadership.is_leader(Job::Maintenance)
        {
            let segment = Segment { index: next % SEGMENTS, count: SEGMENTS };
            let list = format!("{}/migrations", self.db.cluster);
            let done = Done { list, entry: format!("{part}/{}", segment.index) };
            if self.db.get::<Done>(&done.list, &done.entry).await?.is_none() {
                if of_lists {
                    self.note_former_lists(segment).await?;
                } else {
                    self.queue_earlier_erasures(segment).await?;
                }
                self.db.put(&[done]).await?;
            }
            self.segments_done.store(next + 1, Relaxed);
        }
        Ok(())
    }
}

impl EarlierErasures {
    async fn note_former_lists(&self, segment: Segment) -> Result<(), StoreError> {
        let (mut unlisted, mut from) = (Vec::new(), None);
        loop {
            let (rows, next) = self.db.scan::<IndexRow>(segment, from).await?;
            sleep(Duration::from_secs_f64(rows.len() as f64 / f64::from(self.scan_rate.get())))
                .await;
            for row in rows {
                if let Some(short_id) = row.link() {
                    if let Some(holder) =
                        self.link_repo.get_or_salvage(&key_of(short_id)).await?.record
                    {
                        self.index.note_if_left(&row, &holder).await?;
                    }
                } else if row.lists_stripe_of_a_tag() && self.index.unlist_stripe(&row).await? {
                    unlisted.push(row);
                }
            }
            from = next;
            if !unlisted.is_empty() && (from.is_none() || unlisted.len() >= UNLISTED_MAX) {
                sleep(self.erasures.settling_time()).await;
                for row in std::mem::take(&mut unlisted) {
                    self.index.relist(&row).await?;
                }
            }
            if from.is_none() {
                return Ok(());
            }
        }
    }

    async fn queue_earlier_erasures(&self, segment: Segment) -> Result<(), StoreError> {
        let queue = |rows: Vec<HistoryRow>| async {
            self.erasures
                .follow_erasures(&Vec::from_iter(rows.into_iter().map(|row| row.event)))
                .await
        };
        self.db.for_each_page(segment, queue).await
    }
}

/// A part that is done. It lies among the queues, as a partition with no batches would.
#[derive(Serialize, Deserialize)]
struct Done {
    list: String,
    entry: String,
}

impl Stored for Done {
    const TABLE: &'static Table = QueueRow::TABLE;
}
