//! The last steps of every write: the log, and the wait for the region's healthy nodes.

use std::sync::Arc;

use atalho_model::{LogItem, Position};
use atalho_store::Process;

use crate::leases::Leases;
use crate::local_peers::LocalPeers;
use crate::regions::Regions;
use crate::writer::Writer;

/// Makes what has been stored known.
pub struct Publisher {
    process: Arc<Process>,
    regions: Arc<Regions>,
    writer: Arc<Writer>,
    leases: Arc<Leases>,
    local_peers: Arc<LocalPeers>,
}

impl Publisher {
    pub(crate) fn new(
        regions: &Arc<Regions>,
        writer: &Arc<Writer>,
        leases: &Arc<Leases>,
        local_peers: &Arc<LocalPeers>,
    ) -> Arc<Self> {
        Arc::new(Self {
            process: regions.db.process.clone(),
            regions: regions.clone(),
            writer: writer.clone(),
            leases: leases.clone(),
            local_peers: local_peers.clone(),
        })
    }

    /// Logs what has been stored, and waits until the region's healthy nodes have it.
    pub async fn publish(&self, items: &[LogItem]) {
        let position =
            self.process.workers.retry("write to the log", || self.writer.log(items)).await;
        self.wait_until_served(position).await;
    }

    /// Returns when every node of the region that holds a lease serves `position`.
    pub async fn wait_until_served(&self, position: Position) {
        self.process.workers.retry("read the region's state", || self.regions.read_ours()).await;
        self.leases.wait_for(position).await;
        self.local_peers.wait_until_served(position, &[position.writer, self.writer.id()]).await;
    }
}
