//! The row that says whose store this is. It is written once, and again when its layout is raised or a
//! copy becomes a cluster of its own.

use atalho_link::{Key, Timestamp};
use atalho_model::Layout;
use atalho_snapshot::Identity;
use atalho_store::{
    Db, HexKey, Kind, Process, REQUEST_ID, Range, StoreError, Stored, Table, Writes, to_row,
};
use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::JoinError;
use crate::region::{RegionState, Slot};
use crate::tls::PeerIdentity;

/// The latest that this release knows.
const LAYOUT: Layout = Layout::COMPACT;
/// The partition key of every [`Cluster`] row.
pub const CLUSTER_PARTITION: &str = "cluster";

/// A cluster's identity and secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    list: String,
    /// The first region. A region that is started before the store has reached it finds no row and
    /// founds a cluster of its own. Under this key, that cannot overwrite ours.
    pub founder: String,
    /// Names the write that left the row as it is.
    pub request_id: String,
    founded_at: Timestamp,
    /// How its control planes write, from their next start.
    #[serde(rename = "schema_version")]
    pub layout: Layout,
    /// As it was founded.
    pub(crate) identity: Identity,
    /// The store is a copy, made or started while its original was running.
    pub fork: Option<Fork>,
    /// Keys the hash that puts each key in a slot.
    pub slot_key: [u64; 2],
    /// Signs sessions.
    pub session_key: [u64; 4],
    /// The key pair by which its control planes know each other.
    pub peer_identity: PeerIdentity,
    /// A copy into this store has begun, and is not finished.
    #[serde(default)]
    pub copying: bool,
}

/// What makes a copy of a store a cluster of its own.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fork {
    /// The cluster's id from then on.
    pub(crate) id: u64,
    /// When it became one.
    pub at: Timestamp,
}

impl Stored for Cluster {
    const TABLE: &'static Table = &Table {
        name: "cluster",
        writes: Writes::ConditionalInEveryRegion,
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
    /// Draws a new identity and new secrets. It stores nothing.
    pub fn new(db: &Db, founder: &str, peer_identity: PeerIdentity) -> Self {
        let (cluster, hash_key, slot_key) = db.process.draw(|random| random.random());
        Self {
            list: CLUSTER_PARTITION.into(),
            founder: founder.into(),
            request_id: db.process.request_id(),
            founded_at: db.process.now(),
            layout: LAYOUT,
            identity: Identity { cluster, hash_key },
            fork: None,
            session_key: db.process.draw(|random| random.random()),
            slot_key,
            peer_identity,
            copying: false,
        }
    }

    /// What is part of its rows' keys. A fork keeps it.
    pub fn key(&self) -> HexKey {
        HexKey(self.identity.cluster)
    }

    /// What nodes, edges and readers of events know it by. A fork has its own.
    pub fn identity(&self) -> Identity {
        Identity {
            cluster: self.fork.map_or(self.identity.cluster, |fork| fork.id),
            ..self.identity
        }
    }

    /// The same links under a new identity, with which it has no peer, node or session in common with this.
    pub fn forked(&self, process: &Process) -> Result<Self, JoinError> {
        let (id, session_key) = process.draw(|random| random.random());
        Ok(Self {
            fork: Some(Fork { id, at: process.now() }),
            session_key,
            peer_identity: PeerIdentity::generate()?,
            request_id: process.request_id(),
            ..self.clone()
        })
    }

    /// Of two clusters in one store, the older counts.
    pub(crate) async fn oldest(db: &Db) -> Result<Option<Self>, StoreError> {
        let rows = db.whole_range::<Self>(Range::all(CLUSTER_PARTITION)).await?;
        Ok(rows.into_iter().min_by_key(|row| row.founded_at))
    }

    /// The store's cluster, if it has one that this release can use.
    pub async fn read(db: &Db) -> Result<Option<Self>, JoinError> {
        Self::oldest(db).await?.map(Self::unless_newer).transpose()
    }

    /// Fails if its tables have the layout of a later release.
    pub fn unless_newer(self) -> Result<Self, JoinError> {
        if self.layout > LAYOUT {
            return Err(JoinError::NewerSchema { found: self.layout.0, known: LAYOUT.0 });
        }
        Ok(self)
    }

    /// Raises its layout, unless a region lists a writer that could not read the new one. A writer stays
    /// listed until its log is trimmed, and for so long its release can come back.
    pub async fn with_latest_layout(self, db: &Db) -> Result<Self, StoreError> {
        if self.layout == LAYOUT {
            return Ok(self);
        }
        let states = db.whole_range::<RegionState>(Range::all(self.key())).await?;
        let is_gone = |region| states.iter().any(|state| state.membership.state(region).is_gone());
        let live = states.iter().filter(|state| !is_gone(state.region()));
        let registries = live.filter_map(|state| state.registries.get(&state.region()));
        // Release 0.1 draws no number.
        if registries.flat_map(|all| all.writers.values()).any(|writer| writer.member.is_none()) {
            return Ok(self);
        }
        let raised = Self { layout: LAYOUT, ..self };
        db.store.amend(Self::TABLE, to_row(&raised)).await?;
        tracing::info!(
            "the store now has layout {}, on which release 0.1 does not start",
            LAYOUT.0
        );
        Ok(raised)
    }

    /// The id that it has had since it was copied, if it was.
    pub fn fork_id(&self) -> Option<u64> {
        self.fork.map(|fork| fork.id)
    }

    /// The slot that `key` is in, which is the same in every region.
    pub fn slot(&self, key: &Key) -> Slot {
        Slot::of(key, self.slot_key)
    }

    /// Draws the same for the same `seed` throughout the cluster, and nothing that an outsider can foresee.
    pub fn secret_generator(&self, seed: &impl Serialize) -> ChaCha20Rng {
        let seed = serde_json::to_vec(&(self.slot_key, seed)).unwrap_or_default();
        ChaCha20Rng::from_seed(Sha256::digest(seed).into())
    }
}
