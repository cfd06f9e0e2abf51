//! The cluster's analytics engine, and how far its catalogue has followed the log.

use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::{Engine, EngineError, LOST_BEFORE, LinkRef, REBUILD, Retention};
use atalho_link::Timestamp;
use atalho_model::Record;
use atalho_replication::{Log, Regions, Replication};
use atalho_snapshot::Cursor;
use atalho_store::{Db, HexKey, Process, StoreError};
use tokio::sync::{Notify, OnceCell};
use tokio::time::{sleep, timeout};

use crate::settings::Settings;

/// The offset that says whose clicks the engine has.
const CLUSTER: &str = "cluster";
const CATALOGUE_WAIT_MAX: Duration = Duration::from_secs(5);
const CATALOGUE_POLL: Duration = Duration::from_millis(25);

pub(crate) fn link_ref(record: &Record) -> LinkRef {
    LinkRef { key: record.link.key.clone(), generation: record.link.version.generation }
}

pub(crate) struct Analytics {
    cluster: HexKey,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    engine: Option<Arc<dyn Engine>>,
    is_ours: OnceCell<()>,
    retention: Duration,
    /// Somebody in this process waits for the catalogue.
    pub(crate) catalogue_wanted: Notify,
    catalogue_updated: Notify,
}

impl Analytics {
    pub(crate) fn new(replication: &Replication, settings: &Settings) -> Arc<Self> {
        let Db { cluster, process, .. } = replication.db.clone();
        Arc::new(Self {
            cluster,
            process,
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            engine: settings.clicks.clone(),
            is_ours: OnceCell::new(),
            retention: settings.click_retention,
            catalogue_wanted: Notify::new(),
            catalogue_updated: Notify::new(),
        })
    }

    /// False in a control plane that serves nobody.
    pub(crate) fn has_engine(&self) -> bool {
        self.engine.is_some()
    }

    /// Calls the engine, once it is known to be this cluster's.
    pub(crate) async fn call<'a, T, F>(
        &'a self,
        call: impl FnOnce(&'a dyn Engine) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, EngineError>>,
    {
        let outcome = async {
            let engine =
                self.engine.as_deref().ok_or_else(|| EngineError("there is none".into()))?;
            self.is_ours.get_or_try_init(|| self.claim(engine)).await?;
            call(engine).await
        };
        outcome.await.map_err(|cause| StoreError::Unavailable(format!("clicks.store: {cause}")))
    }

    /// By a clock that is not believed when it jumps ahead.
    pub(crate) fn retention(&self) -> Retention {
        let now = self.process.earliest_now();
        Retention { now, since: now - self.retention }
    }

    /// The entries of the log that our region has put in the catalogue. None before its first scan has ended.
    pub(crate) async fn catalogued(&self) -> Result<Option<Cursor>, StoreError> {
        let consumer = self.consumer();
        let offset = self.call(|engine| engine.offset(&consumer)).await?;
        Ok(offset.and_then(|offset| serde_json::from_str(&offset).ok()))
    }

    pub(crate) async fn set_catalogued(&self, cursor: &Cursor) -> Result<(), StoreError> {
        let (consumer, offset) = (self.consumer(), serde_json::json!(cursor).to_string());
        self.call(|engine| engine.set_offset(&consumer, offset)).await?;
        self.catalogue_updated.notify_waiters();
        Ok(())
    }

    /// Returns once a leader has cleared the catalogue. If we did, its offset could come after that.
    pub(crate) async fn ask_for_rebuild(&self) -> Result<(), StoreError> {
        self.call(|engine| engine.set_offset(REBUILD, String::new())).await?;
        while self.is_rebuild_wanted().await? {
            sleep(4 * CATALOGUE_POLL).await;
        }
        Ok(())
    }

    pub(crate) async fn is_rebuild_wanted(&self) -> Result<bool, StoreError> {
        Ok(self.call(|engine| engine.offset(REBUILD)).await?.is_some())
    }

    pub(crate) async fn clear_catalogue(&self) -> Result<(), StoreError> {
        self.call(async |engine| {
            engine.clear_catalogue().await?;
            self.claim(engine).await
        })
        .await
    }

    /// The engine lacks the clicks that were counted before this.
    pub(crate) async fn lost_before(&self) -> Result<Option<Timestamp>, StoreError> {
        let time = self.call(|engine| engine.offset(LOST_BEFORE)).await?;
        Ok(time.and_then(|time| time.parse().ok()))
    }

    pub(crate) async fn set_lost_before(&self, time: Timestamp) -> Result<(), StoreError> {
        self.call(|engine| engine.set_offset(LOST_BEFORE, time.to_string())).await
    }

    /// Returns once the catalogue has every change that our region has acknowledged.
    pub(crate) async fn wait_for_catalogue(&self) -> Result<(), StoreError> {
        self.log.poll(self.regions.here).await?;
        let head = self.log.head();
        let covered = async {
            loop {
                let updated = self.catalogue_updated.notified();
                if self.catalogued().await?.is_some_and(|cursor| cursor.covers(&head)) {
                    return Ok(());
                }
                self.catalogue_wanted.notify_one();
                // The leader may be another process.
                drop(timeout(CATALOGUE_POLL, updated).await);
            }
        };
        let late = "clicks.store does not answer, or its catalogue of links is still being filled";
        timeout(CATALOGUE_WAIT_MAX, covered)
            .await
            .unwrap_or(Err(StoreError::Unavailable(late.into())))
    }

    fn consumer(&self) -> String {
        format!("region {}", self.regions.here.0)
    }

    /// Another cluster's slugs are not ours, and neither are their clicks.
    async fn claim(&self, engine: &dyn Engine) -> Result<(), EngineError> {
        match engine.offset(CLUSTER).await? {
            None => engine.set_offset(CLUSTER, self.cluster.to_string()).await,
            Some(cluster) if cluster == self.cluster.to_string() => Ok(()),
            Some(_) => Err(EngineError(format!(
                "{} has the clicks of another cluster: name a file or a database that is new",
                engine.location()
            ))),
        }
    }
}
