//! Removes the entries of our region's logs that are old, that the log consumer has recorded, and
//! that every other region has stored.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use atalho_model::{EntryRow, Position};
use atalho_snapshot::{Cursor, WriterId};
use atalho_store::{Db, Process, StoreError, TICK, Watched, try_join_bounded};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::heartbeat::Heartbeat;
use crate::leadership::{Job, Leadership};
use crate::local_peers::LocalPeers;
use crate::log::{Log, delete_entry, read_entry};
use crate::metrics::ReplicationMetrics;
use crate::region::{WriterInfo, WriterRegistry};
use crate::regions::Regions;
use crate::start::Replication;
use crate::worker::Worker;

/// How far a floor rises in one step.
const STEP_ENTRIES: u64 = 1024;
/// After a long partition, a region's replicas need a while longer than its store for the backlog.
const CATCH_UP: Duration = Duration::from_secs(60 * 60);

/// Only the leader trims, but all keep track, so that a new one can go on at once.
pub struct LogTrimmer {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    local_peers: Arc<LocalPeers>,
    leadership: Arc<Leadership>,
    consumed: Arc<Watched<Cursor>>,
    metrics: ReplicationMetrics,
    log_retention: Duration,
    /// What the other regions had stored, and when.
    seen: Mutex<VecDeque<(Instant, Cursor)>>,
}

impl LogTrimmer {
    /// It does nothing until it is run.
    pub fn new(replication: &Replication, log_retention: Duration) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            local_peers: replication.local_peers.clone(),
            leadership: replication.leadership.clone(),
            consumed: replication.consumed.clone(),
            metrics: replication.metrics.clone(),
            log_retention,
            seen: Mutex::default(),
        })
    }
}

impl Worker for LogTrimmer {
    const NAME: &str = "trim the log";

    fn pause(&self) -> Duration {
        (self.log_retention / 8).clamp(TICK, 60 * TICK)
    }

    /// Our own replica and our nodes get the time to catch up after a start.
    fn first_pause(&self) -> Duration {
        self.pause()
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.seen.lock().push_back((Instant::now(), self.stored_elsewhere()));
        let due = self
            .seen
            .lock()
            .pop_front_if(|(at, _)| at.elapsed() >= CATCH_UP.min(self.log_retention));
        let alone = self.regions.membership().ids_where(|state| !state.is_gone()).count() == 1;
        match if alone { Some(self.log.head()) } else { due.map(|(_, cursor)| cursor) } {
            Some(then) if self.leadership.is_leader(Job::Maintenance) => {
                let consumed = self.consumed.with(|consumed| consumed.clone());
                self.trim(then.intersection(&self.stored_elsewhere()).intersection(&consumed)).await
            }
            _ => Ok(()),
        }
    }
}

impl LogTrimmer {
    fn stored_elsewhere(&self) -> Cursor {
        let regions = &self.regions;
        let membership = self.regions.membership();
        let others =
            membership.ids_where(|state| !state.is_gone()).filter(|&other| other != regions.here);
        let stored = others.map(|other| {
            regions.region_state(other).map(|region_state| region_state.stored.clone())
        });
        stored.fold(self.log.head(), |all, stored| all.intersection(&stored.unwrap_or_default()))
    }

    async fn trim(&self, unneeded: Cursor) -> Result<(), StoreError> {
        let registry = self.log.registries().remove(&self.regions.here).unwrap_or_default();
        for (writer, mut info) in registry.writers {
            // A seal stays, since it must outlast any pause. Open intents stay for recovery.
            let open = self.local_peers.heartbeat(writer).map_or(0, |beat| beat.oldest_open);
            let kept = info.sealed.map_or(open.saturating_sub(1), |seal| seal.sequence);
            let limit = unneeded.get(writer).min(kept.saturating_sub(1));
            self.trim_one(writer, &mut info, limit).await?;
            let spent = info.sealed.is_some_and(|seal| {
                info.removed.max(1) + 1 >= seal.sequence && self.is_old(seal.at)
            });
            if spent && unneeded.get(writer) == Cursor::CLOSED {
                Heartbeat::delete(&self.db, writer).await?;
                self.update_registry(|registry| registry.retire(writer)).await?;
            }
        }
        Ok(())
    }

    /// Each step raises the floor, and the next removes the entries below it.
    async fn trim_one(
        &self,
        writer: WriterId,
        info: &mut WriterInfo,
        limit: u64,
    ) -> Result<(), StoreError> {
        let at = |sequence| Position { writer, sequence };
        loop {
            let WriterInfo { floor, removed, .. } = *info;
            // Side by side, conditional deletes in one partition would only fight each other.
            let spent = Vec::from_iter(removed + 1..=floor);
            let runs = spent.chunk_by(|&a, &b| at(a).partition() == at(b).partition());
            try_join_bounded(runs.map(|run| self.remove(writer, run))).await?;
            self.metrics.trimmed_entries.inc_by(floor.saturating_sub(removed));
            let candidate = limit.min(floor + STEP_ENTRIES);
            let is_old = |entry: EntryRow| self.is_old(entry.written_at);
            let rises = candidate > floor.max(1)
                && read_entry(&self.db, at(candidate)).await?.is_none_or(is_old);
            if !rises && removed == floor {
                return Ok(());
            }
            info.floor = if rises { candidate } else { floor };
            info.removed = floor;
            let raise = |held: &mut WriterInfo| {
                held.floor = held.floor.max(info.floor);
                held.removed = held.removed.max(info.removed);
            };
            self.update_registry(|registry| registry.writers.get_mut(&writer).map_or((), raise))
                .await?;
        }
    }

    async fn remove(&self, writer: WriterId, sequences: &[u64]) -> Result<(), StoreError> {
        for &sequence in sequences {
            delete_entry(&self.db, Position { writer, sequence }).await?;
        }
        Ok(())
    }

    fn is_old(&self, time: atalho_link::Timestamp) -> bool {
        time + self.log_retention < self.process.earliest_now()
    }

    async fn update_registry(
        &self,
        change: impl Fn(&mut WriterRegistry),
    ) -> Result<(), StoreError> {
        self.regions.update(|region_state| region_state.update_registry(&change)).await
    }
}
