//! Starting and stopping a control plane.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_store::Store;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cluster::{self, ClusterRow};
use crate::db::{Db, Stored};
use crate::feed::{EXPORTS_MAX, Feed, Mirror, audit};
use crate::keys::{ADMIN_KEY_FILE, KeyRow, Keys};
use crate::leases::Leases;
use crate::links::{IdempotencyRow, IndexRow, Links};
use crate::log::{EntryRow, FloorRow, Janitor, Log, Writer, WriterRow};
use crate::metrics::Metrics;
use crate::record::Record;
use crate::{Settings, StartError, api};

/// How long a stop waits for the calls under way. What is cut short is recovered like a crash.
const DRAIN: Duration = Duration::from_secs(5);

/// A running control plane. Dropping it stops it as a crash would.
pub struct ControlPlane {
    links: Arc<Links>,
    keys: Arc<Keys>,
    mirror: Arc<Mirror>,
    stop_api: CancellationToken,
    stop_writer: CancellationToken,
    api: JoinSet<()>,
    writer: JoinSet<()>,
    background: JoinSet<()>,
    _lock: File,
}

impl ControlPlane {
    /// The name of the admin key's file in the data folder.
    pub const ADMIN_KEY_FILE: &str = ADMIN_KEY_FILE;

    /// Prepares the store, joins its cluster, and serves the API on `listener`.
    pub async fn start(
        settings: Settings,
        store: Arc<dyn Store>,
        listener: TcpListener,
        registry: &mut Registry,
    ) -> Result<Self, StartError> {
        let lock = lock(settings.data.join("control.lock"))?;
        let db = Db(store);
        // The schema is checked before any other table is touched.
        db.0.prepare(&[ClusterRow::TABLE, KeyRow::TABLE]).await?;
        let (identity, region) = cluster::join(&db, &settings).await?;
        db.0.prepare(&[Record::TABLE, IndexRow::TABLE, IdempotencyRow::TABLE]).await?;
        db.0.prepare(&[EntryRow::TABLE, WriterRow::TABLE, FloorRow::TABLE]).await?;

        let mirror =
            Mirror::new(settings.data.join("control-replica"), settings.replica.clone(), identity);
        let (replica, mirror) = (mirror.open()?, Arc::new(mirror));
        let metrics = Arc::new(Metrics::register(registry));
        let (log, leases) = (Arc::new(Log::new(db.clone())), Arc::new(Leases::default()));
        let (writer, appender) =
            Writer::register(log.clone(), leases.clone(), metrics.clone(), region.name.clone())
                .await?;
        let janitor = Janitor {
            log: log.clone(),
            appender: appender.clone(),
            leases: leases.clone(),
            metrics: metrics.clone(),
            region: region.name.clone(),
            retention: settings.log_retention,
            started_at: Timestamp::now(),
        };
        // The first write must know of the leases that earlier writers left.
        janitor.survey().await?;

        let stop_api = CancellationToken::new();
        let feed = Feed {
            identity,
            log: log.clone(),
            mirror: mirror.clone(),
            leases: leases.clone(),
            metrics: metrics.clone(),
            exports: Arc::new(Semaphore::new(EXPORTS_MAX)),
            bytes_per_second: settings.feed_bytes_per_second,
            stop: stop_api.clone(),
        };
        let mut plane = Self {
            links: Arc::new(Links::new(
                settings,
                region,
                db.clone(),
                appender,
                leases,
                metrics.clone(),
            )),
            keys: Arc::new(Keys::new(db.clone())),
            mirror: mirror.clone(),
            stop_api,
            stop_writer: CancellationToken::new(),
            api: JoinSet::new(),
            writer: JoinSet::new(),
            background: JoinSet::new(),
            _lock: lock,
        };
        let router =
            api::router(plane.links.clone(), feed, plane.keys.clone(), metrics.clone()).await;
        plane.api.spawn(api::serve(listener, router, metrics.clone(), plane.stop_api.clone()));
        plane.writer.spawn(writer.run(plane.stop_writer.clone()));
        plane.background.spawn(audit(
            db.clone(),
            mirror.clone(),
            plane.links.clone(),
            metrics.clone(),
        ));
        plane.background.spawn(mirror.clone().run(replica, db, log, metrics));
        plane.background.spawn(
            janitor.run(move || mirror.view().map(|v| v.cursor().clone()).unwrap_or_default()),
        );
        Ok(plane)
    }

    /// A key with which a node in this process can follow the feed. It ends with the process.
    pub fn local_node_key(&self) -> &str {
        self.keys.local_node_key()
    }

    /// A probe that says whether the API is up and new nodes can be fed.
    pub fn readiness(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let (mirror, stop) = (self.mirror.clone(), self.stop_api.clone());
        move || !stop.is_cancelled() && mirror.view().is_some()
    }

    /// Answers the calls under way, and stops.
    pub async fn stop(mut self) {
        let drained = tokio::time::timeout(DRAIN, async {
            self.links.writes.close();
            self.stop_api.cancel();
            self.api.join_next().await;
            self.links.writes.wait().await;
            self.stop_writer.cancel();
            self.writer.join_next().await;
        });
        if drained.await.is_err() {
            tracing::warn!("stopping with calls still under way");
        }
        self.background.shutdown().await;
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.stop_api.cancel();
    }
}

fn lock(path: PathBuf) -> Result<File, StartError> {
    let locked =
        File::create(&path).map_err(TryLockError::Error).and_then(|f| f.try_lock().map(|()| f));
    locked.map_err(|error| match error {
        TryLockError::WouldBlock => StartError::Locked(path.with_file_name("")),
        TryLockError::Error(cause) => StartError::File { path, cause },
    })
}
