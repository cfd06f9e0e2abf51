//! The job that keeps one edge in step with the log.

use std::time::Duration;

use atalho_model::Position;
use atalho_outbound::{Edge, Refusal};
use atalho_snapshot::{Cursor, Tagger};
use atalho_store::{StoreError, TICK};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout, timeout_at};

use super::backlog::{Backlog, Urgency};
use super::{PurgeRow, REPORT_EVERY, changes};
use crate::instance::{Instance, Job};
use crate::log::ReadError;

/// Past this a node is not answering, and the repeat will see to what it served meanwhile.
const NODES_PATIENCE: Duration = Duration::from_millis(300);
/// Another region's own repeat comes after this, and so covers a change that we got sooner.
const LATE_AFTER: Duration = Duration::from_secs(2);
/// Batches of the log that are read before a request, so that a takedown among them goes first.
const READS_AHEAD: usize = 32;
const RETRY_MIN: Duration = Duration::from_millis(100);
/// A regional edge costs nothing to try, and should not serve what is wrong for long once it is back.
const RETRY_MAX_REGIONAL: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(60 * 60);
const CHORE: &str = "keep an edge's place in the log";

struct Purger<'a> {
    instance: &'a Instance,
    edge: &'a dyn Edge,
    backlog: Backlog,
    /// How far the log has been read.
    read: Cursor,
    failure: Option<String>,
    pause: Duration,
    /// What the store has, and when we last looked whether to write it again.
    row: PurgeRow,
    reported_at: Instant,
}

impl Instance {
    pub(crate) async fn purge_for_ever(&self, edge: &dyn Edge) {
        let round = async || {
            if !self.holds(Job::Purger) {
                return Ok(());
            }
            Purger::take_up(self, edge).await?.run().await
        };
        self.process.workers.every(TICK / 4, CHORE, round).await;
    }
}

impl<'a> Purger<'a> {
    async fn take_up(instance: &'a Instance, edge: &'a dyn Edge) -> Result<Self, StoreError> {
        let db = &instance.db;
        let name = format!("{} {}", instance.regions.name, edge.name());
        let stored = db.get(&db.cluster.to_string(), &name).await?;
        let row = stored.unwrap_or_else(|| PurgeRow {
            cluster: db.cluster,
            edge: name,
            request_id: String::new(),
            written_at: Default::default(),
            cursor: instance.head_at_start.with(|head| head.clone()),
            backlog: 0,
            failure: None,
        });
        let everything = Tagger::from(instance.cluster.identity()).everything();
        let mut backlog = Backlog::new(edge.limits(), everything);
        if instance.log.was_restored_since(&row.cursor) {
            // The edge may hold what the backup lacked.
            backlog.add(&row.cursor, vec![(Urgency::Takedown, everything)]);
        }
        let read = row.cursor.clone();
        let reported_at = Instant::now();
        Ok(Self {
            instance,
            edge,
            backlog,
            read,
            failure: None,
            pause: RETRY_MIN,
            row,
            reported_at,
        })
    }

    /// Ends when the job is another's. While the store is away, it sends what it has read.
    async fn run(mut self) -> Result<(), StoreError> {
        let instance = self.instance;
        // A rate is blind to the first failures unless it has seen a zero.
        instance.metrics.purge_failures.get_or_create(&[("edge", self.edge.name())]).inc_by(0);
        let mut is_ours = self.report().await?;
        let tell = |error: &StoreError| _ = instance.process.workers.failed(CHORE, error, TICK);
        while is_ours && (instance.holds(Job::Purger) || instance.db.is_away()) {
            let changed = instance.log.changed();
            let has_read = instance
                .db
                .unless_away(self.read_on())
                .await
                .flatten()
                .inspect_err(tell)
                .unwrap_or(false);
            let has_sent = self.send().await;
            if self.reported_at.elapsed() >= TICK {
                is_ours = instance
                    .db
                    .unless_away(self.report())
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
        instance.metrics.purge_backlog.remove(&[("edge", self.edge.name())]);
        Ok(())
    }

    /// Says whether the log had more.
    async fn read_on(&mut self) -> Result<bool, StoreError> {
        let Instance { log, regions, process, cluster, .. } = self.instance;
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
                        step.move_on(&mut cursor);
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
        drop(timeout(NODES_PATIENCE, join_all(waits)).await);
        if self.backlog.add(&self.read, tags) {
            self.instance.metrics.overflow("purges");
        }
        self.read = cursor;
        Ok(true)
    }

    async fn wait_for_nodes(&self, position: Position) {
        self.instance.leases.wait_for(position).await;
        self.instance.wait_for_siblings(position, &[self.instance.writer.id()]).await;
    }

    /// Says whether a request was due.
    async fn send(&mut self) -> bool {
        let Some(batch) = self.backlog.next() else { return false };
        let tags = batch.tags();
        let name = self.edge.name();
        let metrics = &self.instance.metrics;
        match self.edge.purge(&tags).await {
            Ok(()) => {
                metrics
                    .purged_tags
                    .get_or_create(&[("edge", name.clone())])
                    .inc_by(tags.len() as u64);
                self.backlog.succeeded(batch);
                self.pause = RETRY_MIN;
                if self.failure.take().is_some() {
                    tracing::info!("can purge {name} again");
                }
            }
            Err(Refusal { cause, retry_after, .. }) => {
                metrics.purge_failures.get_or_create(&[("edge", name.clone())]).inc();
                self.backlog.hold_for(
                    retry_after
                        .map_or(self.pause, |asked| asked.clamp(self.pause, RETRY_AFTER_MAX)),
                );
                self.pause = (2 * self.pause).min(if self.edge.limits().is_regional {
                    RETRY_MAX_REGIONAL
                } else {
                    RETRY_MAX
                });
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
        let (db, old) = (&self.instance.db, &self.row);
        let cursor = self.backlog.done().unwrap_or(&self.read).clone();
        let backlog = self.backlog.len() as u64;
        self.instance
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
        let is_ours = db.swap_over(&row, &old.request_id).await?;
        self.row = row;
        Ok(is_ours)
    }
}
