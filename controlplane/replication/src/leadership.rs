//! Which control plane does the work that one does for its whole region.

use std::sync::Arc;

use tokio::time::Instant;

use crate::local_peers::LocalPeers;
use crate::log::Log;
use crate::regions::Regions;
use crate::writer::Writer;

/// Work that one control plane does for its whole region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// Maintains the region's state, recovers dead writers, trims the logs, and works through the
    /// queues.
    Maintenance,
    /// Compares the store with its feed replica, and so must have one.
    Reconciling,
    /// Purges edges. It goes to the newest writer, so that a restart need not wait for a fence.
    Purging,
}

/// Tells whether a job is ours.
pub struct Leadership {
    regions: Arc<Regions>,
    log: Arc<Log>,
    writer: Arc<Writer>,
    local_peers: Arc<LocalPeers>,
}

impl Leadership {
    pub(crate) fn new(
        regions: &Arc<Regions>,
        writer: &Arc<Writer>,
        local_peers: &Arc<LocalPeers>,
    ) -> Arc<Self> {
        Arc::new(Self {
            regions: regions.clone(),
            log: regions.log.clone(),
            writer: writer.clone(),
            local_peers: local_peers.clone(),
        })
    }

    /// A job belongs to the oldest writer that can do it and is not fenced. That is a lease, since
    /// a writer stops counting on its heartbeat before anyone can fence it.
    pub fn is_leader(&self, job: Job) -> bool {
        let open = self.log.open_writers(self.regions.here);
        let mut able = open.iter().filter(|(id, info)| {
            !self.local_peers.is_fenced(*id) && (info.feeds || job != Job::Reconciling)
        });
        // A writer without an address is only passing through.
        let holder = if job == Job::Purging {
            able.rfind(|(_, info)| !info.address.is_empty())
        } else {
            able.next()
        };
        holder.is_some_and(|&(id, _)| id == self.writer.id())
            && self.writer.alive_until().is_some_and(|until| until > Instant::now())
    }
}
