//! A whole cluster, row for row: to another store, or to a file and back.

mod clicks;
mod copy;
mod file;
mod repair;

use std::sync::Arc;

use atalho_replication::{Cluster, JoinError, RegionState};
use atalho_store::{
    Db, Outcome, Process, REQUEST_ID, Row, Segment, Store, StoreError, Stored, Table,
    try_join_bounded,
};
pub use copy::copy_store;
pub use file::{BackupReader, Summary, back_up};
use futures_util::future::try_join_all;

use crate::error::StartError;
use crate::schema::TABLES;

const SEGMENTS: u32 = 4;

/// Why a cluster was not copied, backed up or restored.
#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    /// A store cannot be used.
    #[error(transparent)]
    Unusable(#[from] StartError),
    /// A read or a write failed.
    #[error("{0}; run the same command again")]
    Store(#[from] StoreError),
    /// The backup's file failed.
    #[error(transparent)]
    File(#[from] std::io::Error),
    /// The file of clicks is damaged, or there is no room for its copy.
    #[error("cannot copy the clicks: {0}")]
    Clicks(String),
    /// It is no backup that this release can restore.
    #[error("{0}")]
    Unreadable(String),
    /// There is nothing to take.
    #[error("the store to copy from holds no cluster")]
    Empty,
    /// Something would be overwritten.
    #[error("the store to copy to holds a cluster already")]
    Occupied,
    /// The copy would miss writes.
    #[error("a control plane is using the store to copy from: stop it, and run this again")]
    InUse,
}

impl From<JoinError> for TransferError {
    fn from(error: JoinError) -> Self {
        Self::Unusable(error.into())
    }
}

/// A store that holds a whole cluster.
struct Source {
    db: Db,
    cluster: Cluster,
}

impl Source {
    async fn open(store: Arc<dyn Store>) -> Result<Self, TransferError> {
        let db = Db::new(store, Process::real());
        db.store.prepare(&[Cluster::TABLE]).await?;
        let cluster = Cluster::read(&db).await?.ok_or(TransferError::Empty)?;
        if cluster.copying {
            return Err(StartError::HalfCopied.into());
        }
        db.store.prepare(TABLES).await?;
        Ok(Self { db: db.of(cluster.key()), cluster })
    }

    /// Hands over every row but the cluster's own, a table at a time.
    async fn read_all(
        &self,
        take: impl AsyncFn(&'static Table, Vec<Row>) -> Result<(), TransferError>,
    ) -> Result<(), TransferError> {
        for &table in TABLES.iter().filter(|table| table.name != Cluster::TABLE.name) {
            let read = async |index| {
                let mut from = None;
                loop {
                    let mut page =
                        self.db.page(table, Segment { index, count: SEGMENTS }, from).await?;
                    for unfit in page.rows.extract_if(.., |row| !table.fits(row)) {
                        let (partition, sort) = table.key_of(&unfit);
                        tracing::error!(
                            "row ({partition:?}, {sort:?}) of the table {} is damaged, and is left out",
                            table.name
                        );
                    }
                    take(table, page.rows).await?;
                    let Some(next) = page.next else { return Ok::<_, TransferError>(()) };
                    from = Some(next);
                }
            };
            try_join_all((0..SEGMENTS).map(read)).await?;
        }
        Ok(())
    }
}

/// A store that is being filled. Nothing starts on it until that is finished.
struct Destination {
    db: Db,
    cluster: Cluster,
    /// Names what it is filled from, so that only the same can go on after an interruption.
    origin: String,
}

impl Destination {
    async fn begin(
        store: Arc<dyn Store>,
        cluster: Cluster,
        origin: String,
    ) -> Result<Self, TransferError> {
        let db = Db::new(store, Process::real()).of(cluster.key());
        db.store.prepare(&[Cluster::TABLE]).await?;
        let mut begun = cluster.clone();
        begun.copying = true;
        begun.request_id = origin.clone();
        let is_ours = match Cluster::read(&db).await? {
            Some(theirs) => theirs.request_id == origin,
            None => db.compare_and_set(&begun, None).await?,
        };
        if !is_ours {
            return Err(TransferError::Occupied);
        }
        db.store.prepare(TABLES).await?;
        Ok(Self { db, cluster, origin })
    }

    async fn put(&self, table: &'static Table, mut rows: Vec<Row>) -> Result<(), StoreError> {
        if table.name == RegionState::TABLE.name {
            rows.iter_mut().for_each(|region_state| drop(region_state.remove("site")));
        }
        match rows.len() {
            0 => Ok(()),
            _ if table.is_conditional() => {
                let puts = self.db.store.put_all_if_absent(table, rows.clone()).await;
                let left = rows
                    .into_iter()
                    .zip(puts)
                    .filter(|(_, put)| !matches!(put, Ok(Outcome::Applied)));
                try_join_bounded(left.map(|(row, _)| self.replace(table, row))).await.map(drop)
            }
            _ => self.db.store.put(table, rows).await,
        }
    }

    /// An earlier run may have left another version of the row.
    async fn replace(&self, table: &'static Table, row: Row) -> Result<(), StoreError> {
        let mut expected: Option<String> = None;
        while !self.db.compare_and_set_row(table, &|| row.clone(), expected.as_deref()).await? {
            let (partition, sort) = table.key_of(&row);
            let held = self.db.store.get(table, partition, sort).await?;
            expected = held.and_then(|held| Some(held.get(REQUEST_ID)?.as_str()?.to_owned()));
        }
        Ok(())
    }

    async fn finish(&self) -> Result<(), TransferError> {
        let is_ours = self.db.compare_and_set(&self.cluster, Some(&self.origin)).await?;
        if is_ours { Ok(()) } else { Err(TransferError::Occupied) }
    }
}
