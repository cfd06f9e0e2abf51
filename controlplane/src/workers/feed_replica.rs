//! Keeps the feed replica up to date from the log, and builds it from the store when it cannot.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use atalho_replication::{Log, ReadError, Regions, Worker};
use atalho_snapshot::{Delta, Replica, Upkeep};
use atalho_store::{Db, Process, StoreError};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use crate::feed_replica::{Failure, FeedReplica, HISTORY_AGE, rebuild};
use crate::handles::Handles;
use crate::metrics::Metrics;

const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct ReplicaUpdater {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    metrics: Arc<Metrics>,
    keys_taken: Arc<AtomicU64>,
    is_compacting_late: Arc<AtomicBool>,
    feed_replica: Arc<FeedReplica>,
    /// What the next round follows. None while there is none that can be.
    replica: Mutex<Option<Replica>>,
}

impl ReplicaUpdater {
    pub(crate) fn new(
        handles: &Handles,
        feed_replica: Arc<FeedReplica>,
        opened: Replica,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            log: handles.replication.log.clone(),
            metrics: handles.metrics.clone(),
            keys_taken: handles.keys_taken.clone(),
            is_compacting_late: handles.is_compacting_late.clone(),
            feed_replica,
            replica: Mutex::new(Some(opened)),
        })
    }
}

impl Worker for ReplicaUpdater {
    const NAME: &str = "build the replica that feeds the nodes";

    fn pause(&self) -> Duration {
        if self.replica.lock().is_some() { Duration::ZERO } else { 5 * RETRY }
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        let opened = self.replica.lock().take();
        if let Some(replica) = opened {
            let Err(reason) = self.keep_up(Arc::new(replica)).await;
            self.is_compacting_late.store(false, Relaxed);
            self.feed_replica.forget_views();
            tracing::info!("building the replica that feeds the nodes from the store: {reason}");
        }
        self.metrics.rebuilds.inc();
        let rebuilt = rebuild(&self.feed_replica, &self.db, &self.log).await;
        *self.replica.lock() =
            Some(rebuilt.map_err(|error| StoreError::Unavailable(error.to_string()))?);
        Ok(())
    }
}

impl ReplicaUpdater {
    /// Returns only when the replica must be rebuilt, with the reason.
    async fn keep_up(&self, replica: Arc<Replica>) -> Result<std::convert::Infallible, Failure> {
        let log = &self.log;
        if replica.view().identity().is_none() {
            return Err("there is none yet".into());
        }
        replica.join(self.feed_replica.identity)?;

        let _upkeep = Upkeep::start(&replica)?;
        let mut counted_at = None;
        loop {
            let view = replica.view();
            if !view.is_whole() {
                return Err("part of it is damaged".into());
            }
            let mut cursor = view.cursor().clone();
            if self
                .process
                .workers
                .retry("read the end of the log", || self.regions.is_behind_for_good(&cursor))
                .await
            {
                return Err("it has deltas that the store does not".into());
            }
            if counted_at.is_none_or(|at: Instant| at.elapsed() >= HISTORY_AGE) {
                let stats = replica.stats();
                self.keys_taken.store(stats.shard_links + stats.overlay_links, Relaxed);
                counted_at = Some(Instant::now());
            }
            self.is_compacting_late.store(replica.is_compacting_late(), Relaxed);
            self.feed_replica.remember(view);
            let changed = log.changed();
            if cursor.covers(&log.head()) {
                drop(timeout(HISTORY_AGE, changed).await);
                continue;
            }
            let applied = match log.read(&mut cursor).await {
                Ok(deltas) => apply(replica.clone(), deltas).await,
                Err(error @ ReadError::BelowFloor) => return Err(error.into()),
                Err(error) => Err(error.into()),
            };
            if let Err(error) = applied {
                let error = StoreError::Unavailable(error.to_string());
                let task = "keep up the replica that feeds the nodes";
                sleep(self.process.workers.failed(task, &error, RETRY)).await;
            }
        }
    }
}

async fn apply(replica: Arc<Replica>, deltas: Vec<bytes::Bytes>) -> Result<(), Failure> {
    let deltas = deltas.iter().map(|bytes| Delta::decode(bytes)).collect::<Result<Vec<_>, _>>()?;
    // Nodes get their rules from the policies in memory.
    let deltas = deltas.into_iter().map(|delta| Delta { rules: Vec::new(), ..delta });
    Ok(spawn_blocking(move || replica.apply(deltas)).await??)
}
