//! The worker that reads a region's log and does what each change leaves to be done: it records
//! events, schedules each link's next step, and queues new targets for the scanner.
//!
//! So a write pays for none of that, and a crash loses none of it. The log is not trimmed until the
//! log consumer has passed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::RegionId;
use atalho_model::{EntryRow, Event, EventKind, FieldEffect, LifecycleTask, Lifetimes, LinkField};
use atalho_replication::{Job, Leadership, Log, ReadError, Regions, Worker};
use atalho_snapshot::Cursor;
use atalho_store::{Db, Process, Queue, StoreError, TICK, Watched};
use tokio::time::{sleep, timeout};

use super::lifecycle::lifecycle_queue;
use super::url_scanner::ScanTask;
use crate::audit::{ConsumerOffset, EventPages, LINGER, LinkHistory};
use crate::handles::Handles;
use crate::services::Services;
use crate::services::erasure::Erasures;

/// A page of events is one row. One entry's events always fit it.
const PAGE_BYTES: usize = 128 << 10;

pub(crate) struct LogConsumer {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    leadership: Arc<Leadership>,
    consumed: Arc<Watched<Cursor>>,
    event_pages: Arc<EventPages>,
    history: Arc<LinkHistory>,
    erasures: Arc<Erasures>,
    lifetimes: Lifetimes,
    /// Whether there is a URL scanner.
    scans: bool,
}

impl LogConsumer {
    pub(crate) fn new(handles: &Handles, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            log: handles.replication.log.clone(),
            leadership: handles.replication.leadership.clone(),
            consumed: handles.replication.consumed.clone(),
            event_pages: handles.event_pages.clone(),
            history: handles.history.clone(),
            erasures: services.erasures.clone(),
            lifetimes: handles.settings.lifetimes(),
            scans: handles.settings.scanner.is_some(),
        })
    }
}

impl Worker for LogConsumer {
    const NAME: &str = "record the log's events";

    fn pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.consume_while_leader().await
    }
}

impl LogConsumer {
    async fn consume_while_leader(&self) -> Result<(), StoreError> {
        let owned = self.regions.owned();
        let here = self.regions.here;
        let wanted = |region: RegionId| owned.contains(&region);
        let schedule = lifecycle_queue(&self.db, here);
        let scans = ScanTask::queue(&self.db, here, false);
        let mut offset = ConsumerOffset::resume(&self.db, here, wanted).await?;
        while self.leadership.is_leader(Job::Maintenance) && self.regions.owned() == owned {
            self.consumed.change(|consumed| *consumed = offset.cursor.clone());
            let changed = self.log.changed();
            let mut cursor = offset.cursor.union(&self.log.floor().only(wanted));
            let head = self.log.head().only(wanted);
            let steps = match self.log.follow(&cursor, wanted).await {
                Err(ReadError::Store(error)) => return Err(error),
                Err(ReadError::BelowFloor) => break,
                Ok(steps) => steps,
            };
            if steps.is_empty() {
                drop(timeout(TICK, changed).await);
                continue;
            }
            let (mut rows, mut bytes) = (Vec::new(), 0);
            for step in &steps {
                bytes +=
                    step.row().iter().flat_map(|row| &row.events).map(Event::weight).sum::<usize>();
                if bytes > PAGE_BYTES && !rows.is_empty() {
                    break;
                }
                rows.extend(step.row());
                step.advance_cursor(&mut cursor);
            }
            let mut events = Vec::from_iter(rows.iter().flat_map(|row| row.events.iter().cloned()));
            // They come writer by writer.
            events.sort_by_key(|event| event.at);
            self.follow_up(&rows, &events, &schedule, &scans).await?;
            if !offset.advance(&self.event_pages, cursor, events).await? {
                break;
            }
            if offset.cursor.covers(&head) {
                sleep(LINGER).await;
            }
        }
        Ok(())
    }

    /// All of this is safe to repeat.
    async fn follow_up<'a>(
        &self,
        rows: &[&'a EntryRow],
        events: &[Event],
        schedule: &Queue<LifecycleTask>,
        scans: &Queue<ScanTask>,
    ) -> Result<(), StoreError> {
        // A link that is logged without an event is a copy of one that was logged with it, or an import's.
        let original = |row: &&'a EntryRow| {
            let told = BTreeSet::from_iter(row.events.iter().flat_map(|event| &event.link_id));
            row.links
                .iter()
                .filter(move |record| told.contains(&record.id) || record.is_as_imported())
        };
        let by_id = BTreeMap::from_iter(events.iter().map(|event| (&event.id, event)));
        let (mut steps, mut scan_tasks) = (Vec::new(), Vec::new());
        for record in rows.iter().flat_map(original) {
            let is_new =
                by_id.get(&record.id).is_some_and(|event| event.kind == EventKind::LinkCreated);
            let edit = by_id.get(&record.request_id);
            let sets_expiry = is_new || edit.is_some_and(|edit| edit.changes(LinkField::ExpiresAt));
            let holds_target = |field: LinkField| field.effect() == FieldEffect::Target;
            let sets_target =
                is_new || edit.is_some_and(|edit| edit.link_fields().any(holds_target));
            steps.extend(LifecycleTask::first(record, sets_expiry, self.lifetimes));
            if self.scans && (record.is_as_imported() || sets_target) {
                scan_tasks.push((
                    atalho_link::Timestamp::ZERO,
                    ScanTask::new(record, self.process.now()),
                ));
            }
        }
        let recording = async {
            self.history.record(events).await?;
            self.erasures.follow_erasures(events).await
        };
        futures_util::try_join!(schedule.push(steps), scans.push(scan_tasks), recording).map(drop)
    }
}
