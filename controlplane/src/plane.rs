//! Starting and stopping a control plane.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use atalho_store::{Store, StoreError};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::db::Db;
use crate::feed::{Feed, Mirror, audit};
use crate::instance::Instance;
use crate::metrics::Metrics;
use crate::owners::ADMIN_KEY_FILE;
use crate::process::Process;
use crate::region::State;
use crate::service::Service;
use crate::{Settings, StartError, api, peer};

/// How long a stop waits for the calls under way. What is cut short is recovered like a crash.
const DRAIN: Duration = Duration::from_secs(5);

/// Where a control plane listens.
pub struct Listeners {
    /// For clients and nodes.
    pub api: TcpListener,
    /// With this, those on other machines must speak TLS.
    pub api_tls: Option<Arc<ServerConfig>>,
    /// For other control planes.
    pub peers: TcpListener,
    /// The host and port at which they reach that listener.
    pub peer_address: String,
}

/// A running control plane. Dropping it stops it as a crash would.
pub struct ControlPlane {
    service: Arc<Service>,
    local_node_key: String,
    mirror: Option<Arc<Mirror>>,
    stop_api: CancellationToken,
    stop_feed: CancellationToken,
    stop_peers: CancellationToken,
    api: JoinSet<()>,
    background: JoinSet<()>,
    _lock: File,
}

impl ControlPlane {
    /// The name of the admin key's file in the data folder.
    pub const ADMIN_KEY_FILE: &str = ADMIN_KEY_FILE;

    /// Prepares the store, joins its cluster, and serves.
    pub async fn start(
        settings: Settings,
        store: Arc<dyn Store>,
        listeners: Listeners,
        registry: &mut Registry,
    ) -> Result<Self, StartError> {
        let lock = lock(settings.data.join("control.lock"))?;
        let db = Db::new(store, Process::real());
        let cluster = Cluster::join(&db, &settings).await?;
        let unusable = |cause| StoreError(format!("the peers' key is unusable: {cause}"));
        let tls = cluster.peer_identity.acceptor().map_err(unusable)?;
        let folder = settings.data.join("control-replica");
        let mirror = Mirror::new(folder, settings.replica.clone(), cluster.identity);
        let replica = settings.feeds.then(|| mirror.open()).transpose()?;

        let metrics = Arc::new(Metrics::register(registry));
        let network = Box::new(peer::Grpc(cluster.peer_identity.clone()));
        let instance = Instance::start(
            settings,
            db,
            cluster,
            (network, listeners.peer_address),
            metrics.clone(),
        )
        .await?;
        let service = Service::start(instance.clone());
        let gate = api::Gate::new(service.clone());
        let mut plane = Self {
            service,
            local_node_key: gate.local_node_key.clone(),
            mirror: replica.is_some().then(|| Arc::new(mirror)),
            stop_api: CancellationToken::new(),
            stop_feed: CancellationToken::new(),
            stop_peers: CancellationToken::new(),
            api: JoinSet::new(),
            background: JoinSet::new(),
            _lock: lock,
        };
        instance.create_first_key().await?;
        instance.announce_public_host().await?;
        if let Some(scanner) = instance.settings.scanner.clone() {
            plane.background.spawn(plane.service.clone().scan_for_ever(scanner));
        }
        plane.background.spawn(plane.service.clone().deliver_for_ever());
        instance.spawn(async |instance| instance.gauge_for_ever().await);
        for edge in instance.settings.edges.clone() {
            instance.spawn(async move |instance| instance.purge_for_ever(&*edge).await);
        }
        if let Some((mirror, replica)) = plane.mirror.clone().zip(replica) {
            plane.background.spawn(audit(instance.clone(), mirror.clone()));
            plane.background.spawn(mirror.run(replica, instance.clone()));
        }
        let feed = Feed::new(instance, plane.mirror.clone(), plane.stop_feed.clone());
        let router = api::router(plane.service.clone(), feed, gate).await;
        plane.api.spawn(api::serve(
            listeners.api,
            api::Port::Api,
            listeners.api_tls.map_or(api::Tls::Nobody, |tls| api::Tls::OtherMachines(tls.into())),
            router,
            Some(metrics.clone()),
            plane.stop_api.clone(),
        ));
        let router = peer::router(peer::Answering(plane.service.clone()));
        plane.background.spawn(api::serve(
            listeners.peers,
            api::Port::Peers,
            api::Tls::Everybody(tls),
            router,
            Some(metrics),
            plane.stop_peers.clone(),
        ));
        Ok(plane)
    }

    /// A key with which a node in this process can follow the feed. It ends with the process.
    pub fn local_node_key(&self) -> &str {
        &self.local_node_key
    }

    /// A code with which the console signs in once, within an hour, as the holder of `key`. None unless that is good.
    pub fn sign_in_code(&self, key: &str) -> Option<String> {
        self.service.sign_in_code(key)
    }

    /// A probe that says whether it takes writes and, unless it is API-only, can feed new nodes.
    pub fn readiness(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let instance = self.service.instance.clone();
        let mirror = self.mirror.clone();
        let stop = self.stop_api.clone();
        move || {
            let regions = &instance.regions;
            !stop.is_cancelled()
                && regions.ours().membership.state(regions.here) == State::Active
                && mirror.as_ref().is_none_or(|mirror| mirror.view().is_some())
        }
    }

    /// Answers the calls under way, sends its nodes away, and seals its own log.
    pub async fn stop(mut self) {
        let Service { instance, writes, .. } = &*self.service;
        let drained = timeout(DRAIN, async {
            self.stop_api.cancel();
            // Calls that have just come in get to begin their writes.
            tokio::time::sleep(api::LAST_CALL + Duration::from_millis(20)).await;
            writes.close();
            writes.wait().await;
        });
        let drained = drained.await.is_ok();
        let nodes = instance.leases.reports();
        self.stop_feed.cancel();
        instance.leases.wait_for_all_to_end().await;
        let finished = timeout(DRAIN, async {
            self.api.join_next().await;
            instance.resign(nodes).await
        });
        if !drained || !matches!(finished.await, Ok(Ok(()))) {
            tracing::warn!("stopping with work left, which the next control plane will finish");
        }
        self.background.shutdown().await;
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        [&self.stop_api, &self.stop_feed, &self.stop_peers]
            .into_iter()
            .for_each(CancellationToken::cancel);
        self.service.instance.process.end();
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
