//! The control plane's own replica, from which nodes get their shards. It follows the log like a
//! node, and is rebuilt from the store when it cannot.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_snapshot::{Cursor, Delta, Identity, Options, Replica, Upkeep, View};
use atalho_store::StoreError;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::rebuild::rebuild;
use crate::instance::Instance;
use crate::log::ReadError;

/// Views kept for comparing digests with a node that is a moment behind.
const HISTORY_VIEWS: usize = 64;
const HISTORY_AGE: Duration = Duration::from_secs(1);
/// How long a request waits for the replica to reach its cursor.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Mirror {
    pub(super) folder: PathBuf,
    pub(super) options: Options,
    pub(super) identity: Identity,
    /// The latest views, newest last. None while the replica is being rebuilt.
    history: watch::Sender<VecDeque<(Instant, Arc<View>)>>,
}

impl Mirror {
    pub(crate) fn new(folder: PathBuf, options: Options, identity: Identity) -> Self {
        // Nobody looks links up here, so nothing is mapped.
        let options = Options { memory_bytes: 0, ..options };
        Self { folder, options, identity, history: watch::Sender::default() }
    }

    pub(crate) fn open(&self) -> Result<Replica, atalho_snapshot::Error> {
        Replica::open(&self.folder, self.options.clone())
    }

    pub(crate) fn view(&self) -> Option<Arc<View>> {
        self.history.borrow().back().map(|(_, view)| view.clone())
    }

    pub(super) async fn view_covering(&self, cursor: &Cursor) -> Option<Arc<View>> {
        let mut history = self.history.subscribe();
        let covered =
            history.wait_for(|views| views.back().is_some_and(|(_, v)| v.cursor().covers(cursor)));
        timeout(PATIENCE, covered).await.ok()?.ok()?.back().map(|(_, view)| view.clone())
    }

    pub(super) async fn view_at(&self, cursor: &Cursor) -> Option<Arc<View>> {
        self.view_covering(cursor).await?;
        let history = self.history.borrow();
        history.iter().rev().map(|(_, view)| view).find(|view| view.cursor() == cursor).cloned()
    }

    /// Keeps the replica up to date for ever.
    pub(crate) async fn run(self: Arc<Self>, opened: Replica, instance: Arc<Instance>) {
        let mut replica = Some(opened);
        loop {
            if let Some(replica) = replica.take() {
                let Err(reason) = self.follow(Arc::new(replica), &instance).await;
                instance.is_compacting_late.store(false, Relaxed);
                self.history.send_replace(VecDeque::new());
                tracing::info!(
                    "building the replica that feeds the nodes from the store: {reason}"
                );
            }
            instance.metrics.rebuilds.inc();
            match rebuild(&self, &instance.db, &instance.log).await {
                Ok(rebuilt) => replica = Some(rebuilt),
                Err(error) => {
                    wait_after(
                        &instance,
                        "build the replica that feeds the nodes",
                        &error,
                        5 * RETRY,
                    )
                    .await;
                }
            }
        }
    }

    /// Returns only when the replica must be rebuilt, with the reason.
    async fn follow(
        &self,
        replica: Arc<Replica>,
        instance: &Instance,
    ) -> Result<std::convert::Infallible, Failure> {
        let log = &instance.log;
        if replica.view().identity().is_none() {
            return Err("there is none yet".into());
        }
        replica.join(self.identity)?;

        let _upkeep = Upkeep::start(&replica)?;
        let mut counted_at = None;
        loop {
            let view = replica.view();
            if !view.is_whole() {
                return Err("part of it is damaged".into());
            }
            let mut cursor = view.cursor().clone();
            if instance
                .process
                .workers
                .insist("read the end of the log", || instance.is_behind_for_good(&cursor))
                .await
            {
                return Err("it has deltas that the store does not".into());
            }
            if counted_at.is_none_or(|at: Instant| at.elapsed() >= HISTORY_AGE) {
                let stats = replica.stats();
                instance.keys_taken.store(stats.shard_links + stats.overlay_links, Relaxed);
                counted_at = Some(Instant::now());
            }
            instance.is_compacting_late.store(replica.is_pressed(), Relaxed);
            self.remember(view);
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
                wait_after(instance, "keep up the replica that feeds the nodes", &error, RETRY)
                    .await;
            }
        }
    }

    fn remember(&self, view: Arc<View>) {
        self.history.send_modify(|views| {
            views.retain(|(at, _)| at.elapsed() < HISTORY_AGE);
            views.drain(..views.len().saturating_sub(HISTORY_VIEWS - 1));
            views.push_back((Instant::now(), view));
        });
    }
}

async fn wait_after(instance: &Instance, chore: &'static str, failure: &Failure, pause: Duration) {
    let error = StoreError::Unavailable(failure.to_string());
    sleep(instance.process.workers.failed(chore, &error, pause)).await;
}

async fn apply(replica: Arc<Replica>, deltas: Vec<bytes::Bytes>) -> Result<(), Failure> {
    let deltas = deltas.iter().map(|bytes| Delta::decode(bytes)).collect::<Result<Vec<_>, _>>()?;
    // Nodes get their rules from the policies in memory.
    let deltas = deltas.into_iter().map(|delta| Delta { rules: Vec::new(), ..delta });
    Ok(spawn_blocking(move || replica.apply(deltas)).await??)
}
