//! Notices that the store holds an older cluster than ours.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_store::{Db, StoreError, TICK};

use crate::cluster::Cluster;
use crate::health::HealthCheck;
use crate::regions::Regions;
use crate::start::Replication;
use crate::worker::Worker;

/// If we founded a cluster only because replication had not yet brought the real one, we must
/// stop giving out its keys.
pub struct ClusterWatcher {
    db: Db,
    cluster: Arc<Cluster>,
    regions: Arc<Regions>,
    health: Arc<HealthCheck>,
}

impl ClusterWatcher {
    /// It does nothing until it is run.
    pub fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            cluster: replication.cluster.clone(),
            regions: replication.regions.clone(),
            health: replication.health.clone(),
        })
    }
}

impl Worker for ClusterWatcher {
    const NAME: &str = "read the cluster's row";

    fn pause(&self) -> Duration {
        2 * TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        let oldest = Cluster::oldest(&self.db).await?;
        if let Some(older) = oldest.filter(|oldest| oldest.identity != self.cluster.identity)
            && !self.health.is_superseded.swap(true, Relaxed)
        {
            tracing::error!(
                "the store holds an older cluster, founded in {}, so writes are refused: run \
                 `atalho region add {}` there, empty the data folders here, and start again",
                older.founder,
                self.regions.name
            );
        }
        Ok(())
    }
}
