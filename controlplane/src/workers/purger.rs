//! The worker that keeps one edge in step with the log.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::Position;
use atalho_outbound::{Edge, Refusal};
use atalho_replication::{
    Cluster, Job, Leadership, Leases, LocalPeers, Log, ReadError, Regions, Worker, Writer,
};
use atalho_snapshot::{Cursor, Tagger};
use atalho_store::{Db, Process, StoreError, TICK, Watched};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout, timeout_at};

use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::purge::{Backlog, PurgeRow, REPORT_EVERY, Urgency, changes};

/// Past this a node is not answering, and the repeat will see to what it served meanwhile.
const NODES_TIMEOUT: Duration = Duration::from_millis(300);
/// Another region's own repeat comes after this, and so covers a change that we got sooner.
const LATE_AFTER: Duration = Duration::from_secs(2);
/// Batches of the log that are read before a request, so that a takedown among them goes first.
const READS_AHEAD: usize = 32;
const RETRY_MIN: Duration = Duration::from_millis(100);
/// A regional edge costs nothing to try, and should not serve what is wrong for long once it is back.
const RETRY_MAX_REGIONAL: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Purger {
    db: Db,
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    writer: Arc<Writer>,
    leases: Arc<Leases>,
    local_peers: Arc<LocalPeers>,
    leadership: Arc<Leadership>,
    head_at_start: Arc<Watched<Cursor>>,
    metrics: Arc<Metrics>,
    edge: Arc<dyn Edge>,
}

impl Purger {
    pub(crate) fn new(handles: &Handles, edge: Arc<dyn Edge>) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            cluster: handles.replication.cluster.clone(),
            regions: handles.replication.regions.clone(),
            log: handles.replication.log.clone(),
            writer: handles.replication.writer.clone(),
            leases: handles.replication.leases.clone(),
            local_peers: handles.replication.local_peers.clone(),
            leadership: handles.replication.leadership.clone(),
            head_at_start: handles.replication.head_at_start.clone(),
            metrics: handles.metrics.clone(),
            edge,
        })
    }
}

impl Worker for Purger {
    const NAME: &str = "keep an edge's place in the log";

    fn pause(&self) -> Duration {
        TICK / 4
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        PurgeRun::resume(self, &*self.edge).await?.run().await
    }
}

/// What a purger holds, from when it becomes the leader.
struct PurgeRun<'a> {
    purger: &'a Purger,
    edge: &'a dyn Edge,
    backlog: Backlog,
    /// How far the log has been read.
    read: Cursor,
    failure: Option<String>,
    /// After each of the next failures.
    pauses: ExponentialBackoff,
    /// What the store has, and when we last looked whether to write it again.
    row: PurgeRow,
    reported_at: Instant,
}

impl<'a> PurgeRun<'a> {
    async fn resume(purger: &'a Purger, edge: &'a dyn Edge) -> Result<Self, StoreError> {
        let db = &purger.db;
        let name = format!("{} {}", purger.regions.name, edge.name());
        let stored = db.get(&db.cluster.to_string(), &name).await?;
        let row = stored.unwrap_or_else(|| PurgeRow {
            cluster: db.cluster,
            edge: name,
            request_id: String::new(),
            written_at: Default::default(),
            cursor: purger.head_at_start.with(|head| head.clone()),
            backlog: 0,
            failure: None,
        });
        let everything = Tagger::from(purger.cluster.identity()).everything();
        let mut backlog = Backlog::new(edge.limits(), everything);
        if purger.log.was_restored_since(&row.cursor) {
            // The edge may hold what the backup lacked.
            backlog.add(&row.cursor, vec![(Urgency::Takedown, everything)]);
        }
        let read = row.cursor.clone();
        let reported_at = Instant::now();
        Ok(Self {
            purger,
            edge,
            backlog,
            read,
            failure: None,
            pauses: pauses(edge),
            row,
            reported_at,
        })
    }

    /// Ends when the job is another's. While the store is away, it sends what it has read.
    async fn run(mut self) -> Result<(), StoreError> {
        let purger = self.purger;
        // A rate is blind to the first failures unless it has seen a zero.
        purger.metrics.purge_failures.get_or_create(&[("edge", self.edge.name())]).inc_by(0);
        let mut is_ours = self.report().await?;
        let tell =
            |error: &StoreError| _ = purger.process.workers.failed(Purger::NAME, error, TICK);
        while is_ours && (purger.leadership.is_leader(Job::Purging) || purger.db.is_unavailable()) {
            let changed = purger.log.changed();
            let has_read = purger
                .db
                .unless_unavailable(self.read_on())
                .await
                .flatten()
                .inspect_err(tell)
                .unwrap_or(false);
            let has_sent = self.send().await;
            if self.reported_at.elapsed() >= TICK {
                is_ours = purger
                    .db
                    .unless_unavailable(self.report())
                    .await
                    .flatten()
                    .inspect_err(tell)
                    .unwrap_or(true);
                self.reported_at = Instant::now();
            }
            if !has_read && !has_sent {
                let next_tick = Instant::now() + TICK;
                let ready_at = self.backlog.ready_at().map_or(next_tick, |at| at.min(next_tick));
                drop(timeout_at(ready_at, changed).await);
            }
        }
        purger.metrics.purge_backlog.remove(&[("edge", self.edge.name())]);
        Ok(())
    }

    /// Says whether the log had more.
    async fn read_on(&mut self) -> Result<bool, StoreError> {
        let Purger { log, regions, process, cluster, .. } = self.purger;
        let tagger = Tagger::from(cluster.identity());
        let mut cursor = self.read.clone();
        let mut tags = Vec::new();
        let mut positions = std::collections::BTreeMap::new();
        for _ in 0..READS_AHEAD {
            match log.follow(&cursor, |_| true).await {
                Err(ReadError::Store(error)) => return Err(error),
                Err(ReadError::BelowFloor) => {
                    cursor = cursor.union(&log.floor());
                    tags.push((Urgency::Takedown, tagger.everything()));
                }
                Ok(steps) if steps.is_empty() => break,
                Ok(steps) => {
                    for step in steps {
                        step.advance_cursor(&mut cursor);
                        let (Some(row), position) = (step.row(), step.position()) else { continue };
                        let is_foreign = position.writer.region() != regions.here;
                        let is_late = process.now().since(row.written_at) >= LATE_AFTER;
                        let wrong = changes::tags(row, tagger, is_foreign);
                        if !wrong.is_empty()
                            && (!is_foreign || is_late || self.edge.limits().is_regional)
                        {
                            tags.extend(wrong);
                            positions.insert(position.writer, position);
                        }
                    }
                }
            }
        }
        if cursor == self.read {
            return Ok(false);
        }
        // Sooner, the edge would fetch the old answer again.
        let waits =
            Vec::from_iter(positions.into_values().map(|position| self.wait_for_nodes(position)));
        drop(timeout(NODES_TIMEOUT, join_all(waits)).await);
        if self.backlog.add(&self.read, tags) {
            self.purger.metrics.overflow("purges");
        }
        self.read = cursor;
        Ok(true)
    }

    async fn wait_for_nodes(&self, position: Position) {
        self.purger.leases.wait_for(position).await;
        self.purger.local_peers.wait_until_served(position, &[self.purger.writer.id()]).await;
    }

    /// Says whether a request was due.
    async fn send(&mut self) -> bool {
        let Some(request) = self.backlog.next() else { return false };
        let tags = request.tags();
        let name = self.edge.name();
        let metrics = &self.purger.metrics;
        match self.edge.purge(&tags).await {
            Ok(()) => {
                metrics
                    .purged_tags
                    .get_or_create(&[("edge", name.clone())])
                    .inc_by(tags.len() as u64);
                self.backlog.succeeded(request);
                self.pauses = pauses(self.edge);
                if self.failure.take().is_some() {
                    tracing::info!("can purge {name} again");
                }
            }
            Err(Refusal { cause, retry_after, .. }) => {
                metrics.purge_failures.get_or_create(&[("edge", name.clone())]).inc();
                let pause = self.pauses.next().unwrap_or(RETRY_MAX);
                self.backlog.hold_for(
                    retry_after.map_or(pause, |asked| asked.clamp(pause, RETRY_AFTER_MAX)),
                );
                if self.failure.is_none() {
                    tracing::warn!("cannot purge {name}, and will keep trying: {cause}");
                }
                self.failure = Some(cause);
            }
        }
        true
    }

    /// False if another control plane has written the row.
    async fn report(&mut self) -> Result<bool, StoreError> {
        let (db, old) = (&self.purger.db, &self.row);
        let cursor = self.backlog.done().unwrap_or(&self.read).clone();
        let backlog = self.backlog.len() as u64;
        self.purger
            .metrics
            .purge_backlog
            .get_or_create(&[("edge", self.edge.name())])
            .set(backlog.cast_signed());
        let is_same = (&cursor, backlog, &self.failure) == (&old.cursor, old.backlog, &old.failure);
        if is_same && db.process.now().since(old.written_at) < REPORT_EVERY {
            return Ok(true);
        }
        let request_id = db.process.request_id();
        let written_at = db.process.now();
        let failure = self.failure.clone();
        let row = PurgeRow { request_id, written_at, cursor, backlog, failure, ..old.clone() };
        let is_ours = db.compare_and_set_over(&row, &old.request_id).await?;
        self.row = row;
        Ok(is_ours)
    }
}

fn pauses(edge: &dyn Edge) -> ExponentialBackoff {
    let longest = if edge.limits().is_regional { RETRY_MAX_REGIONAL } else { RETRY_MAX };
    ExponentialBuilder::new()
        .with_min_delay(RETRY_MIN)
        .with_max_delay(longest)
        .without_max_times()
        .build()
}
