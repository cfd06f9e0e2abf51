//! The other control planes of our region: whether each is alive, and what its nodes are serving.

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_model::Position;
use atalho_snapshot::WriterId;
use atalho_store::{Db, StoreError, Watched};
use tokio::time::Instant;

use crate::heartbeat::{ALIVE_FOR, Heartbeat};
use crate::log::Log;
use crate::region::{Watermark, WriterInfo};
use crate::regions::Regions;

/// The open writers of our region. It has an entry for ourselves too.
pub struct LocalPeers {
    db: Db,
    regions: Arc<Regions>,
    log: Arc<Log>,
    pub(crate) known: Watched<BTreeMap<WriterId, LocalPeer>>,
}

pub(crate) struct LocalPeer {
    pub(crate) heartbeat: Option<Heartbeat>,
    /// When we first saw that heartbeat, or that there was none.
    pub(crate) seen_at: Instant,
    /// How far it has told us directly that its nodes serve our log.
    served: Option<Position>,
}

impl LocalPeer {
    fn is_fenced(&self) -> bool {
        self.heartbeat.as_ref().is_some_and(|beat| beat.fenced)
    }

    fn serves(&self, Position { writer, sequence }: Position) -> bool {
        self.served.is_some_and(|told| told.writer == writer && told.sequence >= sequence)
            || self.heartbeat.as_ref().is_some_and(|beat| beat.serving.get(writer) >= sequence)
    }
}

impl LocalPeers {
    pub(crate) fn new(regions: &Arc<Regions>) -> Arc<Self> {
        Arc::new(Self {
            db: regions.db.clone(),
            regions: regions.clone(),
            log: regions.log.clone(),
            known: Watched::default(),
        })
    }

    pub(crate) fn observe(&self, writer: WriterId, heartbeat: Option<Heartbeat>) {
        let id = |beat: &Option<Heartbeat>| beat.as_ref().map(|beat| beat.request_id.clone());
        self.update(writer, |local_peer| {
            if id(&local_peer.heartbeat) != id(&heartbeat) && !local_peer.is_fenced() {
                local_peer.heartbeat = heartbeat;
                local_peer.seen_at = Instant::now();
            }
        });
    }

    pub(crate) fn note_served(&self, writer: WriterId, served: Position) {
        self.update(writer, |local_peer| local_peer.served = local_peer.served.max(Some(served)));
    }

    /// The last that we have seen of `writer`. It does not read the store.
    pub fn heartbeat(&self, writer: WriterId) -> Option<Heartbeat> {
        self.known.with(|all| all.get(&writer)?.heartbeat.clone())
    }

    pub(crate) fn is_fenced(&self, writer: WriterId) -> bool {
        self.known.with(|all| all.get(&writer).is_some_and(LocalPeer::is_fenced))
    }

    /// The earliest of the watermarks of `writers`. None if one of them has made none.
    pub(crate) fn watermark_of(&self, writers: &[(WriterId, WriterInfo)]) -> Option<Watermark> {
        let watermarks =
            writers.iter().map(|&(id, _)| self.heartbeat(id).map(|beat| beat.watermark));
        watermarks.collect::<Option<Vec<_>>>()?.into_iter().reduce(Watermark::earliest)
    }

    fn update(&self, writer: WriterId, change: impl FnOnce(&mut LocalPeer)) {
        let new = || LocalPeer { heartbeat: None, seen_at: Instant::now(), served: None };
        self.known.change(|all| change(all.entry(writer).or_insert_with(new)));
    }

    /// When each that is not fenced will have been silent for too long.
    pub(crate) fn deadlines(&self, ours: WriterId) -> Vec<(WriterId, Instant)> {
        self.known.with(|all| {
            let others =
                all.iter().filter(|&(&id, local_peer)| id != ours && !local_peer.is_fenced());
            others.map(|(&id, local_peer)| (id, local_peer.seen_at + ALIVE_FOR)).collect()
        })
    }

    /// Returns when every node with a lease from a writer that is not one of `ours` serves `position`.
    ///
    /// Our region's state must have been read since the entry was stored. A control plane that is
    /// not in it yet finds the entry before it grants any lease.
    pub async fn wait_until_served(&self, position: Position, ours: &[WriterId]) {
        let open = self.log.open_writers(self.regions.here);
        for (id, _) in open.iter().filter(|(id, info)| info.feeds && !ours.contains(id)) {
            let done =
                |local_peer: &LocalPeer| local_peer.is_fenced() || local_peer.serves(position);
            let over = || !self.log.is_open(*id);
            self.known.until(|all| all.get(id).is_some_and(done) || over()).await;
        }
    }

    /// Reads the regions' states, and our region's heartbeats and logs. Returns those heartbeats.
    pub(crate) async fn refresh(&self) -> Result<Vec<Heartbeat>, StoreError> {
        let here = self.regions.here;
        self.regions.read_all().await?;
        let open = self.log.open_writers(here);
        let heartbeats = Heartbeat::all_of(&self.db, here).await?;
        for &(writer, _) in &open {
            let heartbeat = heartbeats.iter().find(|beat| beat.writer() == writer).cloned();
            let sequence = heartbeat.as_ref().map_or(0, |beat| beat.head.get(writer));
            self.log.reached(Position { writer, sequence });
            self.observe(writer, heartbeat);
        }
        self.known.change(|all| all.retain(|&id, _| self.log.is_open(id)));
        self.log.poll(here).await?;
        Ok(heartbeats)
    }
}
