//! Storing our own heartbeat, and registering a new writer when ours has been taken for dead.

use std::sync::Arc;

use atalho_model::Layout;
use atalho_store::{Db, Process, StoreError};
use tokio::time::Instant;

use crate::health::HealthCheck;
use crate::heartbeat::{ALIVE_FOR, Heartbeat};
use crate::leases::{Leases, NodeReport};
use crate::local_peers::LocalPeers;
use crate::log::Log;
use crate::metrics::ReplicationMetrics;
use crate::region::{RegionState, WriterInfo};
use crate::regions::Regions;
use crate::writer::Writer;

/// Keeps our writer alive.
pub struct HeartbeatSender {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    writer: Arc<Writer>,
    leases: Arc<Leases>,
    local_peers: Arc<LocalPeers>,
    health: Arc<HealthCheck>,
    metrics: ReplicationMetrics,
    /// What the region is told of each writer of ours.
    info: WriterInfo,
    layout: Layout,
    /// Our heartbeat in the store. Held while one is written.
    last: tokio::sync::Mutex<Option<Heartbeat>>,
}

impl HeartbeatSender {
    pub(crate) fn new(
        regions: &Arc<Regions>,
        writer: &Arc<Writer>,
        leases: &Arc<Leases>,
        local_peers: &Arc<LocalPeers>,
        health: &Arc<HealthCheck>,
        metrics: &ReplicationMetrics,
        (info, layout): (WriterInfo, Layout),
    ) -> Arc<Self> {
        Arc::new(Self {
            db: regions.db.clone(),
            process: regions.db.process.clone(),
            regions: regions.clone(),
            log: regions.log.clone(),
            writer: writer.clone(),
            leases: leases.clone(),
            local_peers: local_peers.clone(),
            health: health.clone(),
            metrics: metrics.clone(),
            info,
            layout,
            last: Default::default(),
        })
    }

    /// What we would report now.
    pub fn current(&self) -> Heartbeat {
        let (writer, watermark, oldest_open) = self.writer.progress();
        let head = self.log.head();
        let serving = self.leases.serving(head.clone());
        let nodes = self.leases.reports();
        let health = self.health.report();
        Heartbeat {
            oldest_open,
            watermark,
            head,
            serving,
            nodes,
            health,
            ..Heartbeat::blank(&self.db, writer)
        }
    }

    /// Stores a heartbeat, under a new writer if ours is over. One with `stopping` nodes fences us
    /// for good.
    pub async fn beat(&self, stopping: Option<Vec<NodeReport>>) -> Result<(), StoreError> {
        let mut stored = self.last.lock().await;
        if stored.as_ref().is_some_and(|last| last.fenced) {
            return Err(StoreError::Unavailable("the control plane is stopping".into()));
        }
        loop {
            if self.writer.is_over() {
                if stopping.is_some() {
                    return Ok(());
                }
                self.register().await?;
                *stored = None;
            }
            let until = Instant::now() + ALIVE_FOR;
            let mut heartbeat = self.current();
            if let Some(nodes) = stopping.clone() {
                heartbeat.fenced = true;
                heartbeat.nodes = nodes;
            }
            let expected = stored.as_ref().map(|last| &*last.request_id);
            let writer = heartbeat.writer();
            if !self.db.compare_and_set(&heartbeat, expected).await? || !self.log.is_open(writer) {
                self.writer.end(writer);
                continue;
            }
            *stored = Some(heartbeat.clone());
            self.local_peers.observe(writer, Some(heartbeat));
            if self.writer.alive_until().is_none() {
                // Writes that did not know of us have not waited for our nodes, so those must
                // get them before any lease.
                self.log.poll(self.regions.here).await?;
            }
            self.writer.live_until(until);
            self.metrics.leases.set(self.leases.count().try_into().unwrap_or(i64::MAX));
            return Ok(());
        }
    }

    async fn register(&self) -> Result<(), StoreError> {
        let here = self.regions.here;
        let now = self.process.now();

        let register = |region_state: &mut RegionState| {
            region_state.update_registry(|registry| {
                registry.register(here, now, self.layout, self.info.clone())
            })
        };
        self.writer.begin(self.regions.update(register).await?);
        Ok(())
    }
}
