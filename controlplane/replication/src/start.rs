//! Joining the parts of replication.

use std::sync::Arc;
use std::time::Duration;

use atalho_snapshot::Cursor;
use atalho_store::{Db, Process, StoreError, Watched};
use tokio::sync::mpsc;

use crate::cluster::Cluster;
use crate::error::JoinError;
use crate::health::HealthCheck;
use crate::heartbeat::Heartbeat;
use crate::heartbeat_sender::HeartbeatSender;
use crate::leadership::Leadership;
use crate::leases::{Leases, NodeReport};
use crate::local_peers::LocalPeers;
use crate::log::Log;
use crate::metrics::ReplicationMetrics;
use crate::peers::{Network, PeerAuth, Peers};
use crate::publisher::Publisher;
use crate::region::WriterInfo;
use crate::region_admin::RegionAdmin;
use crate::regions::Regions;
use crate::worker::Runner;
use crate::writer::{Append, Writer};

/// The parts of this crate, joined. It is for wiring: whoever needs some of them clones those.
pub struct Replication {
    /// The store, for the rows of our cluster.
    pub db: Db,
    /// The clock, randomness and tasks.
    pub process: Arc<Process>,
    /// Whose store it is.
    pub cluster: Arc<Cluster>,
    /// Where peers reach us.
    pub address: String,
    /// Every region's state.
    pub regions: Arc<Regions>,
    /// Every writer's log.
    pub log: Arc<Log>,
    /// Our own log.
    pub writer: Arc<Writer>,
    /// The nodes that we feed.
    pub leases: Arc<Leases>,
    /// The other control planes of our region.
    pub local_peers: Arc<LocalPeers>,
    /// What we say of ourselves.
    pub health: Arc<HealthCheck>,
    /// Keeps our writer alive.
    pub heartbeats: Arc<HeartbeatSender>,
    /// Which jobs are ours.
    pub leadership: Arc<Leadership>,
    /// Repeats workers.
    pub runner: Arc<Runner>,
    /// Logs a write, and waits for the nodes.
    pub publisher: Arc<Publisher>,
    /// The client for other control planes.
    pub peers: Arc<Peers>,
    /// Whom to take for a peer.
    pub peer_auth: Arc<PeerAuth>,
    /// Adds and removes regions.
    pub region_admin: Arc<RegionAdmin>,
    /// How far our log consumer has come, if we have run one.
    pub consumed: Arc<Watched<Cursor>>,
    /// Where an edge that is new to us begins.
    pub head_at_start: Arc<Watched<Cursor>>,
    pub(crate) metrics: ReplicationMetrics,
}

impl Replication {
    /// Finds our `region` in the store. Each writer of ours will be registered with `info`. It
    /// writes nothing, and what it returns beside itself is for the `LogAppender`.
    pub async fn open(
        db: &Db,
        cluster: Cluster,
        region: &str,
        info: WriterInfo,
        network: Box<dyn Network>,
        metrics: ReplicationMetrics,
    ) -> Result<(Self, mpsc::Receiver<Append>), JoinError> {
        let db = db.of(cluster.key());
        let regions = Arc::new(Regions::find(&db, &cluster, region).await?);
        let (process, log, address) =
            (db.process.clone(), regions.log.clone(), info.address.clone());
        let (writer, appends) = Writer::new(&regions);
        let (cluster, writer) = (Arc::new(cluster), Arc::new(writer));
        let leases = Arc::default();
        let local_peers = LocalPeers::new(&regions);
        let health = HealthCheck::new(&regions);
        let heartbeats = HeartbeatSender::new(
            &regions,
            &writer,
            &leases,
            &local_peers,
            &health,
            &metrics,
            (info, cluster.layout),
        );
        let leadership = Leadership::new(&regions, &writer, &local_peers);
        let runner = Runner::new(&process, &leadership);
        let publisher = Publisher::new(&regions, &writer, &leases, &local_peers);
        let peers = Peers::new(&regions, network);
        let peer_auth = PeerAuth::new(&regions, &peers);
        let region_admin = RegionAdmin::new(&regions, &peers);
        let consumed = Arc::default();
        let head_at_start = Arc::default();
        Ok((
            Self {
                db,
                process,
                cluster,
                address,
                regions,
                log,
                writer,
                leases,
                local_peers,
                health,
                heartbeats,
                leadership,
                runner,
                publisher,
                peers,
                peer_auth,
                region_admin,
                consumed,
                head_at_start,
                metrics,
            },
            appends,
        ))
    }

    /// Reads our region's logs, and takes its time over. It comes before our first heartbeat. Returns the
    /// nodes of the last control plane, if none is left to feed them.
    pub async fn catch_up(&self, clock_probation: Duration) -> Result<Vec<NodeReport>, StoreError> {
        let mut heartbeats = self.local_peers.refresh().await?;
        self.process.clock.resume(Heartbeat::steady_time(&heartbeats), clock_probation);
        self.head_at_start.with(|head| *head = self.log.head());
        let is_alone = self.log.open_writers(self.regions.here).is_empty();
        Ok(heartbeats.pop().filter(|_| is_alone).map(|last| last.nodes).unwrap_or_default())
    }
}
