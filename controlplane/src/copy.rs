//! Moving a cluster to another store, row for row. Nodes keep their data and their cursors.

use std::sync::Arc;

use atalho_store::{REQUEST_ID, Row, Segment, Store, StoreError, Table};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::StartError;
use crate::cluster::{Cluster, TABLES};
use crate::db::{Db, Stored};
use crate::log::{ALIVE_FOR, Heartbeat};
use crate::process::Process;
use crate::region::Roster;

const SEGMENTS: u32 = 4;
/// For each segment.
const PUTS_AT_ONCE: usize = 16;

/// Why a store was not copied.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    /// One of the stores cannot be used.
    #[error(transparent)]
    Unusable(#[from] StartError),
    /// A read or a write failed.
    #[error("{0}; run the same command again to go on")]
    Store(#[from] StoreError),
    /// There is nothing to copy.
    #[error("the store to copy from holds no cluster")]
    Empty,
    /// The copy would overwrite something.
    #[error("the store to copy to holds a cluster already")]
    Occupied,
    /// The copy would miss writes.
    #[error("a control plane is using the store to copy from: stop it, and run this again")]
    InUse,
}

/// Copies every row of `from`, on which no control plane may run, into `to`. `on_rows` hears of
/// each batch. Nothing starts on `to` until this has finished, and it can be run again until then.
pub async fn copy_store(
    from: Arc<dyn Store>,
    to: Arc<dyn Store>,
    on_rows: impl Fn(&'static str, usize),
) -> Result<(), CopyError> {
    let (from, to) = (Db::new(from, Process::real()), Db::new(to, Process::real()));
    from.store.prepare(&[Cluster::TABLE]).await?;
    let cluster = Cluster::read(&from).await?.ok_or(CopyError::Empty)?;
    if cluster.copying {
        return Err(StartError::HalfCopied.into());
    }
    from.store.prepare(TABLES).await?;
    let before = heartbeats(&from).await?;
    if before.iter().any(|&(_, fenced)| !fenced) {
        tokio::time::sleep(ALIVE_FOR).await;
        if heartbeats(&from).await? != before {
            return Err(CopyError::InUse);
        }
    }

    to.store.prepare(&[Cluster::TABLE]).await?;
    let begun = match Cluster::read(&to).await? {
        Some(theirs) if theirs.copying && theirs.identity == cluster.identity => theirs,
        Some(_) => return Err(CopyError::Occupied),
        None => {
            let mut begun = cluster.clone();
            (begun.copying, begun.request_id) = (true, to.process.request_id());
            to.swap(&begun, None).await?.then_some(begun).ok_or(CopyError::Occupied)?
        }
    };
    to.store.prepare(TABLES).await?;
    for &table in TABLES.iter().filter(|table| table.name != Cluster::TABLE.name) {
        let segments = (0..SEGMENTS).map(|index| Segment { index, count: SEGMENTS });
        try_join_all(segments.map(|segment| copy(&from, &to, table, segment, &on_rows))).await?;
    }
    if heartbeats(&from).await? != before {
        return Err(CopyError::InUse);
    }
    to.swap(&cluster, Some(&begun.request_id)).await?.then_some(()).ok_or(CopyError::Occupied)
}

/// Each heartbeat's request id, and whether it is fenced.
async fn heartbeats(db: &Db) -> Result<Vec<(String, bool)>, StoreError> {
    let (mut all, mut from) = (Vec::new(), None);
    loop {
        let (rows, next) = db.scan::<Heartbeat>(Segment { index: 0, count: 1 }, from).await?;
        all.extend(rows.into_iter().map(|row| (row.request_id, row.fenced)));
        let Some(next) = next else { return Ok(all) };
        from = Some(next);
    }
}

async fn copy(
    from: &Db,
    to: &Db,
    table: &'static Table,
    segment: Segment,
    on_rows: &impl Fn(&'static str, usize),
) -> Result<(), StoreError> {
    let mut next = None;
    loop {
        let mut page = from.page(table, segment, next).await?;
        let count = page.rows.len();
        if table.name == Roster::TABLE.name {
            page.rows.iter_mut().for_each(|roster| drop(roster.remove("site")));
        }
        if table.conditional {
            let puts = stream::iter(page.rows).map(|row| replace(to, table, row));
            puts.buffer_unordered(PUTS_AT_ONCE).try_collect::<()>().await?;
        } else if count > 0 {
            to.store.put(table, page.rows).await?;
        }
        on_rows(table.name, count);
        next = page.next;
        if next.is_none() {
            return Ok(());
        }
    }
}

/// An earlier run may have left another version of the row.
async fn replace(to: &Db, table: &'static Table, row: Row) -> Result<(), StoreError> {
    let mut expected: Option<String> = None;
    while !to.swap_row(table, || row.clone(), expected.as_deref()).await? {
        let (partition, sort) = table.key_of(&row);
        let held = to.store.get(table, partition, sort).await?;
        expected = held.and_then(|held| Some(held.get(REQUEST_ID)?.as_str()?.to_owned()));
    }
    Ok(())
}
