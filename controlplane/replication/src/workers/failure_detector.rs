//! Follows the other control planes of our region, and fences those that have gone silent.

use std::sync::Arc;
use std::time::Duration;

use atalho_store::{Db, StoreError, TICK};
use tokio::time::Instant;

use crate::heartbeat::{ALIVE_FOR, Heartbeat};
use crate::local_peers::{LocalPeer, LocalPeers};
use crate::start::Replication;
use crate::worker::Worker;
use crate::writer::Writer;

/// Each round waits for the next deadline, or a second.
pub struct FailureDetector {
    db: Db,
    writer: Arc<Writer>,
    local_peers: Arc<LocalPeers>,
}

impl FailureDetector {
    /// It does nothing until it is run.
    pub fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            writer: replication.writer.clone(),
            local_peers: replication.local_peers.clone(),
        })
    }
}

impl Worker for FailureDetector {
    const NAME: &str = "follow the other control planes";

    fn pause(&self) -> Duration {
        Duration::ZERO
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        let deadlines = self.local_peers.deadlines(self.writer.id());
        let next = deadlines.iter().map(|&(_, at)| at).filter(|&at| at > Instant::now());
        tokio::time::sleep_until(next.fold(Instant::now() + TICK, Instant::min)).await;
        let surveyed = self.local_peers.refresh().await;
        if surveyed.is_err() || self.db.is_unavailable() {
            // They are probably cut off from the store as we are, and not dead.
            let forgive = |local_peer: &mut LocalPeer| local_peer.seen_at = Instant::now();
            self.local_peers.known.with(|all| all.values_mut().for_each(forgive));
        }
        surveyed?;
        self.fence_the_silent().await
    }
}

impl FailureDetector {
    async fn fence_the_silent(&self) -> Result<(), StoreError> {
        for (writer, _) in self.local_peers.deadlines(self.writer.id()) {
            let silent = |local_peer: &&LocalPeer| local_peer.seen_at.elapsed() >= ALIVE_FOR;
            let last = self
                .local_peers
                .known
                .with(|all| Some(all.get(&writer).filter(silent)?.heartbeat.clone()));
            if let Some(last) = last
                && let Some(fenced) = Heartbeat::fence(&self.db, writer, last).await?
            {
                tracing::info!("writer {writer} has gone silent, and its log will be sealed");
                self.local_peers.observe(writer, Some(fenced));
            }
        }
        Ok(())
    }
}
