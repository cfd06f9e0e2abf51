//! The row that says whose store this is. It is written once, and again in a copy that becomes a cluster of its own.

use std::sync::atomic::Ordering::Relaxed;

use atalho_link::Timestamp;
use atalho_snapshot::Identity;
use atalho_store::{Kind, REQUEST_ID, Range, StoreError, Table};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::clicks::{DayRow, Ledger, Receipt};
use crate::db::{Db, Numeral, Stored};
use crate::edge::PurgeRow;
use crate::events::{FailedEventRow, SinkRow};
use crate::fleet::NodeRow;
use crate::folder::DataFolder;
use crate::instance::Instance;
use crate::links::{IdempotencyRow, ImportRow, IndexRow, JournalRow};
use crate::log::{EntryRow, Heartbeat};
use crate::owners::{SpentToken, UsageRow};
use crate::peer::PeerIdentity;
use crate::policy::PolicyRow;
use crate::process::{Process, TICK};
use crate::queue::QueueRow;
use crate::record::Record;
use crate::region::Roster;
use crate::trail::{HistoryRow, Page, Progress};
use crate::{Settings, StartError};

/// Every table of a store, in the order of a backup, which may run beside writes. So a place in the
/// log comes before the log, that before the links, and a link before what leads to it. Counts come
/// before the round that has added to them, and that before its receipts and its events.
/// Queues come last, since events say how far they have been filled.
pub const TABLES: &[&Table] = &[
    Cluster::TABLE,
    SinkRow::TABLE,
    PurgeRow::TABLE,
    Progress::TABLE,
    Heartbeat::TABLE,
    Roster::TABLE,
    EntryRow::TABLE,
    PolicyRow::TABLE,
    Record::TABLE,
    IndexRow::TABLE,
    IdempotencyRow::TABLE,
    UsageRow::TABLE,
    ImportRow::TABLE,
    JournalRow::TABLE,
    DayRow::TABLE,
    Ledger::TABLE,
    Receipt::TABLE,
    Page::TABLE,
    HistoryRow::TABLE,
    FailedEventRow::TABLE,
    SpentToken::TABLE,
    NodeRow::TABLE,
    QueueRow::TABLE,
];

/// The layout of the tables.
const SCHEMA: u32 = 1;
const PARTITION: &str = "cluster";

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

    /// Prepares the store and reads its cluster. On an empty store, founds that first, unless the
    /// data folder belongs to a cluster already.
    pub(crate) async fn join(db: &Db, settings: &Settings) -> Result<Self, StartError> {
        if settings.join {
            Self::check_there_is_one(db).await?;
        }
        // The schema is checked before any other table is touched.
        db.store.prepare(&[Self::TABLE]).await?;
        let mut found = Self::read(db).await?;
        if found.as_ref().is_none_or(|cluster| !cluster.copying) {
            DataFolder(&settings.data).check(found.as_ref().map(Self::identity))?;
        }
        db.store.prepare(TABLES).await?;
        loop {
            match found {
                Some(cluster) if cluster.copying => return Err(StartError::HalfCopied),
                Some(cluster) => return Ok(cluster),
                None => {}
            }
            db.swap(&Self::new(db, &settings.region, new_peer_identity()?), None).await?;
            found = Self::read(db).await?;
        }
    }

    /// It creates no table, and so must not ask for a column that an earlier release lacked.
    async fn check_there_is_one(db: &Db) -> Result<(), StartError> {
        const FOUNDED: &Table = &Table {
            fields: &[
                (REQUEST_ID, Kind::Text),
                ("founded_at", Kind::Integer),
                ("identity", Kind::Json),
            ],
            ..*Cluster::TABLE
        };
        let missing = |error| StartError::NothingToJoin(format!(" ({error})"));
        let rows = db.store.range(FOUNDED, Range::all(PARTITION)).await.map_err(missing)?;
        let oldest = rows.iter().min_by_key(|row| row.get("founded_at").and_then(|at| at.as_u64()));
        let id = oldest.and_then(|row| row.get("identity")?.get("cluster")?.as_u64()).unwrap_or(0);
        let rosters =
            db.store.range(Roster::TABLE, Range::all(Numeral(id))).await.map_err(missing)?;
        if rosters.is_empty() { Err(StartError::NothingToJoin(String::new())) } else { Ok(()) }
    }
}

fn new_peer_identity() -> Result<PeerIdentity, StartError> {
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
