//! The row that says whose store this is. It is written once, and again in a copy that becomes a cluster of its own.

use std::sync::atomic::Ordering::Relaxed;

use atalho_link::Timestamp;
use atalho_snapshot::Identity;
use atalho_store::{
    Db, Kind, Numeral, Process, REQUEST_ID, Range, StoreError, Stored, TICK, Table,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::error::StartError;
use crate::instance::Instance;
use crate::peer::PeerIdentity;

/// The layout of the tables.
const SCHEMA: u32 = 1;
pub(crate) const PARTITION: &str = "cluster";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cluster {
    list: String,
    /// The first region. A region that is started before the store has reached it finds no row and
    /// founds a cluster of its own. Under this key, that cannot overwrite ours.
    pub(crate) founder: String,
    pub(crate) request_id: String,
    founded_at: Timestamp,
    schema_version: u32,
    /// As it was founded.
    identity: Identity,
    /// The store is a copy, made or started while its original was running.
    pub(crate) fork: Option<Fork>,
    /// Keys the hash that puts each key in a slot.
    pub(crate) slot_key: [u64; 2],
    /// Signs sessions.
    pub(crate) session_key: [u64; 4],
    pub(crate) peer_identity: PeerIdentity,
    /// A copy into this store has begun, and is not finished.
    #[serde(default)]
    pub(crate) copying: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Fork {
    /// The cluster's id from then on.
    pub(crate) id: u64,
    pub(crate) at: Timestamp,
}

impl Stored for Cluster {
    const TABLE: &'static Table = &Table {
        name: "cluster",
        conditional: true,
        partition: "list",
        sort: "founder",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("founded_at", Kind::Integer),
            ("schema_version", Kind::Integer),
            ("identity", Kind::Json),
            ("fork", Kind::Json),
            ("slot_key", Kind::Json),
            ("session_key", Kind::Json),
            ("peer_identity", Kind::Json),
            ("copying", Kind::Boolean),
        ],
    };
}

impl Cluster {
    pub(crate) fn new(db: &Db, founder: &str, peer_identity: PeerIdentity) -> Self {
        let (cluster, hash_key, slot_key) = db.process.draw(|random| random.random());
        Self {
            list: PARTITION.into(),
            founder: founder.into(),
            request_id: db.process.request_id(),
            founded_at: db.process.now(),
            schema_version: SCHEMA,
            identity: Identity { cluster, hash_key },
            fork: None,
            session_key: db.process.draw(|random| random.random()),
            slot_key,
            peer_identity,
            copying: false,
        }
    }

    /// What is part of its rows' keys. A fork keeps it.
    pub(crate) fn key(&self) -> Numeral {
        Numeral(self.identity.cluster)
    }

    /// What nodes, edges and readers of events know it by. A fork has its own.
    pub(crate) fn identity(&self) -> Identity {
        Identity {
            cluster: self.fork.map_or(self.identity.cluster, |fork| fork.id),
            ..self.identity
        }
    }

    /// The same links under a new identity, with which it has no peer, node or session in common with this.
    pub(crate) fn forked(&self, process: &Process) -> Result<Self, StartError> {
        let (id, session_key) = process.draw(|random| random.random());
        Ok(Self {
            fork: Some(Fork { id, at: process.now() }),
            session_key,
            peer_identity: new_peer_identity()?,
            request_id: process.request_id(),
            ..self.clone()
        })
    }

    /// Of two clusters in one store, the older counts.
    async fn oldest(db: &Db) -> Result<Option<Self>, StoreError> {
        let rows = db.whole_range::<Self>(Range::all(PARTITION)).await?;
        Ok(rows.into_iter().min_by_key(|row| row.founded_at))
    }

    /// The store's cluster, if it has one that this release can use.
    pub(crate) async fn read(db: &Db) -> Result<Option<Self>, StartError> {
        Self::oldest(db).await?.map(Self::unless_newer).transpose()
    }

    pub(crate) fn unless_newer(self) -> Result<Self, StartError> {
        match self.schema_version {
            ..=SCHEMA => Ok(self),
            found => Err(StartError::NewerSchema { found, known: SCHEMA }),
        }
    }

    /// The id that it has had since it was copied, if it was.
    pub(crate) fn fork_id(&self) -> Option<u64> {
        self.fork.map(|fork| fork.id)
    }
}

pub(crate) fn new_peer_identity() -> Result<PeerIdentity, StartError> {
    PeerIdentity::generate()
        .map_err(|cause| StartError::Refused(format!("cannot make the peers' key: {cause}")))
}

impl Instance {
    /// If we founded a cluster only because replication had not yet brought the real one, we must
    /// stop giving out its keys.
    pub(crate) async fn watch_for_an_older_cluster(&self) {
        let round = async || {
            let oldest = Cluster::oldest(&self.db).await?;
            if let Some(older) = oldest.filter(|oldest| oldest.identity != self.cluster.identity)
                && !self.is_stray.swap(true, Relaxed)
            {
                tracing::error!(
                    "the store holds an older cluster, founded in {}, so writes are refused: run \
                     `atalho region add {}` there, empty the data folders here, and start again",
                    older.founder,
                    self.regions.name
                );
            }
            Ok(())
        };
        self.process.workers.every(2 * TICK, "read the cluster's row", round).await;
    }
}
