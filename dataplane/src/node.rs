//! Starting and stopping a node.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::sync::Arc;
use std::thread::{JoinHandle, available_parallelism};

use atalho_snapshot::{Replica, Upkeep};
use prometheus_client::registry::Registry;

use crate::Settings;
use crate::clicks::Clicks;
use crate::deny::DenyFile;
use crate::driver::{Admission, Driver, Worker};
use crate::feed::Feed;
use crate::health::Health;
use crate::http::Responder;
use crate::metrics::{Counters, FeedCounters, NodeCollector};
use crate::passwords::Passwords;

/// Descriptors kept from connections, for files and the feed, beside two for each shard.
const RESERVED_FILES: u64 = 256;

/// Why a node does not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum StartError {
    #[error(transparent)]
    Replica(#[from] atalho_snapshot::Error),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot start the node's threads: {0}")]
    Threads(io::Error),
    #[error("{0}")]
    Control(String),
    #[error(transparent)]
    DenyFile(io::Error),
}

/// Where visitors connect: one listener for each serving thread, all on one port.
pub struct Listeners {
    address: SocketAddr,
    each: Vec<TcpListener>,
}

impl Listeners {
    /// Listens for `threads` threads: by default, one for each core that the process may use.
    pub fn bind(address: SocketAddr, threads: Option<NonZero<usize>>) -> Result<Self, StartError> {
        let count = threads.or(available_parallelism().ok()).map_or(1, usize::from);
        let each = atalho_kernel::listen_shared(address, count);
        let bound = each.and_then(|each| Ok(Self { address: each[0].local_addr()?, each }));
        bound.map_err(|cause| StartError::Listen { address, cause })
    }

    /// The address, with the port that the kernel chose if none was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A running node. Dropping it answers the requests under way, and stops it.
pub struct Node {
    replica: Arc<Replica>,
    health: Arc<Health>,
    threads: Vec<JoinHandle<()>>,
    clicks: Option<Clicks>,
    feed: Option<Feed>,
    deny_file: DenyFile,
    _upkeep: Upkeep,
}

impl Node {
    /// Opens the replica and starts serving it. Shards are mapped afterwards, in the background.
    pub fn start(
        settings: &Settings,
        listeners: Listeners,
        registry: &mut Registry,
    ) -> Result<Self, StartError> {
        let open_files = atalho_kernel::raise_open_files_limit();
        let replica = Arc::new(match settings.control {
            Some(_) => Replica::open(&settings.data, settings.replica.clone())?,
            None => Replica::open_read_only(&settings.data, settings.replica.clone())?.0,
        });
        let mut node = Self {
            health: Arc::new(Health::new(settings.control.is_some())),
            threads: Vec::new(),
            clicks: None,
            feed: None,
            deny_file: DenyFile::watch(settings.deny_file.clone()).map_err(StartError::DenyFile)?,
            _upkeep: Upkeep::start(&replica).map_err(StartError::Threads)?,
            replica,
        };

        let spare_files = open_files
            .saturating_sub(RESERVED_FILES + 2 * node.replica.stats().shards)
            .max(open_files / 4);
        let limit =
            settings.serving.connections_max.min(spare_files.try_into().unwrap_or(usize::MAX));
        let mut collector = NodeCollector {
            threads: Vec::new(),
            uring_threads: 0,
            clicks: Arc::default(),
            feed: Arc::new(FeedCounters::default()),
            admission: Arc::new(Admission::new(limit)),
            health: node.health.clone(),
            replica: node.replica.clone(),
            denied: node.deny_file.latest.clone(),
        };
        let start_counting = |counting| {
            let upstream = settings.control.clone().map(|control| (control, node.replica.clone()));
            Clicks::start(
                (counting, &settings.locator),
                (&settings.data, listeners.each.len()),
                upstream,
                &collector.clicks,
            )
        };
        let (clicks, mut recorders) = settings
            .counting
            .as_ref()
            .map(start_counting)
            .transpose()
            .map_err(StartError::Threads)?
            .unzip();
        node.clicks = clicks;
        let cpus = atalho_kernel::allowed_cpus().unwrap_or_default();
        let (passwords, mut fallback) = (Passwords::start().map_err(StartError::Threads)?, None);
        for (index, listener) in listeners.each.into_iter().enumerate() {
            let counters = Arc::new(Counters::default());
            let responder = Responder::new(
                (settings.serving, settings.locator.clone()),
                node.replica.views(),
                node.deny_file.latest.clone().into(),
                node.health.clone(),
                counters.clone(),
                recorders.as_mut().and_then(Vec::pop),
            );
            let worker = Worker {
                listener,
                responder,
                admission: collector.admission.clone(),
                passwords: passwords.clone(),
            };
            let cpu = cpus.iter().cycle().nth(index).copied();
            let (thread, driver) =
                worker.spawn(index, cpu, settings.io).map_err(StartError::Threads)?;
            node.threads.push(thread);
            collector.threads.push(counters);
            match driver {
                Driver::Uring => collector.uring_threads += 1,
                Driver::Epoll { instead_of_uring } => fallback = fallback.or(instead_of_uring),
            }
        }
        if let Some(cause) = fallback {
            tracing::warn!("falling back to epoll: {cause}");
        }
        if let Some(control) = &settings.control {
            let compare_every = settings.replica.scrub_pause;
            node.feed = Some(Feed::start(
                control,
                format!("{} {}", atalho_kernel::host_name(), listeners.address),
                &node.replica,
                &node.health,
                &collector.feed,
                compare_every,
            )?);
        }
        let io = if collector.uring_threads > 0 { "uring" } else { "epoll" };
        tracing::info!(threads = node.threads.len(), %io, connections = limit, "serving redirects on {}", listeners.address);
        registry.register_collector(Box::new(collector));
        Ok(node)
    }

    /// A probe that says whether it can answer for every key, and has caught up if it could.
    pub fn readiness(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let (health, replica) = (self.health.clone(), self.replica.clone());
        move || health.is_ready(&replica.view())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.health.stop();
        // The lease is kept until the last answer is out.
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        self.feed = None;
        self.clicks = None;
    }
}
