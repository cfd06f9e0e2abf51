//! Ends the log of a writer that has been fenced, and finishes what it had begun. Every step is
//! safe to repeat, and safe too if the writer was only paused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Version;
use atalho_model::{EntryRow, Intent, LogItem, Position, Record};
use atalho_replication::{
    Heartbeat, HeartbeatSender, Job, Leadership, LocalPeers, Log, NodeReport, ReadError, Regions,
    Seal, Worker, Writer, read_entries, read_entry,
};
use atalho_snapshot::Cursor;
use atalho_snapshot::WriterId;
use atalho_store::{Db, Process, StoreError, TICK};
use futures_util::future::try_join_all;

use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::KeyState;
use crate::repo::policies::PolicyRepo;

pub(crate) struct LogRecovery {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    writer: Arc<Writer>,
    local_peers: Arc<LocalPeers>,
    heartbeats: Arc<HeartbeatSender>,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    policy_repo: Arc<PolicyRepo>,
}

impl LogRecovery {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            log: handles.replication.log.clone(),
            writer: handles.replication.writer.clone(),
            local_peers: handles.replication.local_peers.clone(),
            heartbeats: handles.replication.heartbeats.clone(),
            leadership: handles.replication.leadership.clone(),
            metrics: handles.metrics.clone(),
            policy_repo: handles.policy_repo.clone(),
        })
    }
}

impl Worker for LogRecovery {
    const NAME: &str = "recover a dead writer's log";

    fn pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        for (writer, _) in self.log.open_writers(self.regions.here) {
            let fenced = self.local_peers.heartbeat(writer).filter(|beat| beat.fenced);
            if let Some(last) = fenced.filter(|_| self.leadership.is_leader(Job::Maintenance)) {
                self.recover(&last).await?;
            }
        }
        Ok(())
    }
}

impl LogRecovery {
    pub(crate) async fn recover(&self, last: &Heartbeat) -> Result<(), StoreError> {
        let writer = last.writer();
        let Some(end) = self.seal(writer).await? else { return Ok(()) };
        // An intent whose event was logged is done, and must not be told of twice.
        let mut sequence = last.oldest_open.max(2);
        let mut open = BTreeMap::new();
        while sequence < end {
            let entries = read_entries(&self.db, Position { writer, sequence }).await?;
            // A gap means that someone else has finished, and the log has been trimmed since.
            sequence += entries.len().max(1) as u64;
            for entry in entries {
                for intent in entry.intents {
                    open.insert(intent.record.request_id.clone(), intent);
                }
                let told = BTreeSet::from_iter(entry.events.iter().map(|event| &event.id));
                for record in &entry.links {
                    if open.get(&record.request_id).is_some_and(|intent: &Arc<Intent>| {
                        intent.event.iter().all(|event| told.contains(&event.id))
                    }) {
                        open.remove(&record.request_id);
                    }
                }
                for policy in entry.policies {
                    self.policy_repo.ensure_stored(&policy, None).await?;
                    self.writer.log(&[LogItem::Policy(policy)]).await?;
                }
            }
        }
        try_join_all(Vec::from_iter(open.values().map(|intent| self.repeat(intent, &last.head))))
            .await?;
        let seal = Seal { sequence: end, at: self.process.now() };
        let sealed = self.regions.update(|region_state| {
            region_state.update_registry(|registry| {
                registry.writers.entry(writer).and_modify(|w| w.sealed = w.sealed.or(Some(seal)));
            });
        });
        sealed.await
    }

    /// Writes the entry that would come next, and returns its number. None if all is done.
    async fn seal(&self, writer: WriterId) -> Result<Option<u64>, StoreError> {
        loop {
            self.log.poll_tail(writer).await?;
            let last = Position { writer, sequence: self.log.last(writer) };
            let Some(sequence) = last.sequence.checked_add(1) else { return Ok(None) };
            if read_entry(&self.db, last).await?.is_some_and(|entry| entry.seal) {
                return Ok(Some(last.sequence));
            }
            let mut seal = EntryRow::empty(&self.process, Position { writer, sequence });
            seal.seal = true;
            self.db.compare_and_set(&seal, None).await?;
        }
    }

    /// Tries the put again, and logs whatever the store then holds.
    async fn repeat(
        &self,
        Intent { record, expected, event }: &Intent,
        since: &Cursor,
    ) -> Result<(), StoreError> {
        let applied = self.db.compare_and_set(record, expected.as_deref()).await?;
        let held = KeyState::stored(&self.db, &record.link.key, &self.regions.name).await?;
        if let Some(found) = held.record.filter(|_| held.damaged.is_empty()) {
            // If the link has changed again since, its version may still show the time of this put.
            let Version { moderated, toggled, edited, .. } = found.link.version;
            let shows = found.id == record.id
                && [moderated, toggled, edited].contains(&record.link.version.changed_at());
            let is_creation = event.as_ref().is_some_and(|event| found.id == event.id);
            let happened = applied || shows || is_creation || self.was_seen(record, since).await?;
            let event = event.clone().filter(|_| happened).map(LogItem::from);
            // The other regions pass a block on when they see it in the log.
            let block = (happened && record.is_block_before(&found)).then(|| record.clone());
            let links = block.into_iter().chain([found]).map(LogItem::from);
            self.writer.log(&Vec::from_iter(links.chain(event))).await?;
        }
        self.metrics.recovered_intents.inc();
        Ok(())
    }

    /// Whether our region's logs show, after `since`, that someone found `record` in the store: they
    /// logged it, or set out to write over it.
    async fn was_seen(&self, record: &Record, since: &Cursor) -> Result<bool, StoreError> {
        let is_ours = |region| region == self.regions.here;
        self.log.poll(self.regions.here).await?;
        let (mut cursor, head) = (since.union(&self.log.floor()), self.log.head().only(is_ours));
        let tells = |row: &EntryRow| {
            row.links.iter().any(|link| link.request_id == record.request_id)
                || row
                    .intents
                    .iter()
                    .any(|later| later.expected.as_ref() == Some(&record.request_id))
        };
        while !cursor.covers(&head) {
            let steps = match self.log.follow(&cursor, is_ours).await {
                Ok(steps) if !steps.is_empty() => steps,
                Err(ReadError::Store(error)) => return Err(error),
                Ok(_) | Err(ReadError::BelowFloor) => break,
            };
            if steps.iter().filter_map(|step| step.row()).any(tells) {
                return Ok(true);
            }
            steps.iter().for_each(|step| step.advance_cursor(&mut cursor));
        }
        Ok(false)
    }

    /// Ends our log, so that nobody has to wait for it. Our leases must be over. A successor will
    /// expect the `nodes` that had them.
    pub(crate) async fn seal_own_log(&self, nodes: Vec<NodeReport>) -> Result<(), StoreError> {
        self.heartbeats.beat(Some(nodes)).await?;
        match self.local_peers.heartbeat(self.writer.id()).filter(|beat| beat.fenced) {
            Some(last) => self.recover(&last).await,
            None => Ok(()),
        }
    }
}
