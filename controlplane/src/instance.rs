//! A control plane without its sockets and its disk: all that a simulation runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use atalho_snapshot::Cursor;
use atalho_store::{Db, Process, StoreError, Watched};
use tokio::time::Instant;

use crate::clicks::Inbox;
use crate::cluster::Cluster;
use crate::error::StartError;
use crate::fleet::Followers;
use crate::leases::{Leases, NodeReport};
use crate::links::index::Index;
use crate::log::{Heartbeat, Log, Writer};
use crate::metrics::Metrics;
use crate::peer::{Network, Peers};
use crate::policy::Policies;
use crate::region::{Regions, State, steward};
use crate::settings::Settings;
use crate::siblings::Siblings;

pub(crate) struct Instance {
    pub(crate) settings: Settings,
    pub(crate) cluster: Cluster,
    /// Where peers reach us.
    pub(crate) address: String,
    pub(crate) process: Arc<Process>,
    pub(crate) db: Db,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) regions: Regions,
    pub(crate) log: Arc<Log>,
    pub(crate) writer: Writer,
    pub(crate) index: Index,
    pub(crate) leases: Leases,
    pub(crate) siblings: Siblings,
    pub(crate) peers: Peers,
    pub(crate) policies: Policies,
    pub(crate) followers: Followers,
    /// How far our clerk has come in the logs, if we have run one.
    pub(crate) filed: Watched<Cursor>,
    pub(crate) inbox: Inbox,
    /// Where an edge that is new to us begins.
    pub(crate) head_at_start: Watched<Cursor>,
    /// About how many keys are taken. Without a replica to count in, the most that we plan for.
    pub(crate) keys_taken: AtomicU64,
    /// Our replica's overlay is filling faster than it is compacted, as the nodes' will be.
    pub(crate) is_compacting_late: AtomicBool,
    /// The store has turned out to hold an older cluster than ours.
    pub(crate) is_stray: AtomicBool,
}

/// Work that one control plane does for its whole region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Job {
    /// Keeps the roster, recovers dead writers, trims the logs, and works through the queues.
    Steward,
    /// Holds the store against its replica, and so must have one.
    Auditor,
    /// Purges edges. It goes to the newest writer, so that a restart need not wait for a fence.
    Purger,
}

impl Instance {
    /// Lists a new writer in the store, and starts its tasks. They end with the process.
    pub(crate) async fn start(
        settings: Settings,
        db: Db,
        cluster: Cluster,
        (network, address): (Box<dyn Network>, String),
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, StartError> {
        let db = db.of(cluster.key());
        let regions = Regions::find(&db, &cluster, &settings.region).await?;
        let (writer, appends) = Writer::new();
        let this = Arc::new(Self {
            settings,
            cluster,
            address,
            process: db.process.clone(),
            log: regions.log.clone(),
            index: Index::new(db.clone()),
            inbox: Inbox::new(&db, regions.here),
            db,
            metrics,
            regions,
            writer,
            leases: Leases::default(),
            siblings: Siblings::default(),
            peers: Peers::new(network),
            policies: Policies::default(),
            followers: Followers::default(),
            filed: Watched::default(),
            head_at_start: Watched::default(),
            keys_taken: AtomicU64::new(60_000_000_000),
            is_compacting_late: AtomicBool::new(false),
            is_stray: AtomicBool::new(false),
        });
        let heartbeats = this.survey().await?;
        this.process
            .clock
            .resume(Heartbeat::steady_time(&heartbeats), this.settings.clock_probation);
        let alone = this.log.open_writers(this.regions.here).is_empty();
        this.head_at_start.with(|head| *head = this.log.head());
        this.load_policies().await?;
        this.beat(None).await?;
        if let Some(predecessor) = heartbeats.last().filter(|_| alone && this.settings.feeds) {
            this.leases.expect(&predecessor.nodes);
        }

        this.spawn(async move |this| this.append_for_ever(appends).await);
        this.spawn(async |this| this.keep_alive().await);
        this.spawn(async |this| this.follow_policies().await);
        this.spawn(async |this| this.watch_siblings().await);
        this.spawn(async |this| this.recover_siblings().await);
        this.spawn(async |this| this.trim_for_ever().await);
        this.spawn(async |this| steward(&this).await);
        this.spawn(async |this| this.watch_peers().await);
        this.spawn(async |this| this.poll_other_regions().await);
        this.spawn(async |this| this.watch_for_an_older_cluster().await);
        Ok(this)
    }

    pub(crate) fn spawn<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.process.spawn(task(self.clone()));
    }

    /// A job belongs to the oldest writer that can do it and is not fenced. That is a lease, since
    /// a writer stops counting on its heartbeat before anyone can fence it.
    pub(crate) fn holds(&self, job: Job) -> bool {
        let open = self.log.open_writers(self.regions.here);
        let mut able = open.iter().filter(|(id, listed)| {
            !self.siblings.is_fenced(*id) && (listed.feeds || job != Job::Auditor)
        });
        // A writer without an address is only passing through.
        let holder = if job == Job::Purger {
            able.rfind(|(_, listed)| !listed.address.is_empty())
        } else {
            able.next()
        };
        holder.is_some_and(|&(id, _)| id == self.writer.id())
            && self.writer.alive_until().is_some_and(|until| until > Instant::now())
    }

    /// Whether `cursor` has deltas that will never be in our log: the store was put back from a
    /// backup, or they were the last of a region that is lost.
    pub(crate) async fn is_behind_for_good(&self, cursor: &Cursor) -> Result<bool, StoreError> {
        if self.log.was_restored_since(cursor) {
            return Ok(true);
        }
        let ours = self.regions.ours();
        let mut whole = ours.membership.those(State::is_gone).chain([self.regions.here]);
        let Some(region) = whole.find(|&region| self.log.lacks(cursor, region)) else {
            return Ok(false);
        };
        self.regions.read_all().await?;
        let rest = Vec::from_iter([region].into_iter().chain(whole));
        for &region in &rest {
            self.log.poll(region).await?;
        }
        Ok(rest.into_iter().any(|region| self.log.lacks(cursor, region)))
    }

    /// Ends our log, so that nobody has to wait for it. Our leases must be over. A successor will
    /// expect the `nodes` that had them.
    pub(crate) async fn resign(&self, nodes: Vec<NodeReport>) -> Result<(), StoreError> {
        self.beat(Some(nodes)).await?;
        match self.siblings.heartbeat(self.writer.id()).filter(|beat| beat.fenced) {
            Some(last) => self.recover(&last).await,
            None => Ok(()),
        }
    }
}
