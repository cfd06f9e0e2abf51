//! Moving a cluster to another store. Nodes keep their data and their cursors.

use std::sync::Arc;

use atalho_replication::{ALIVE_FOR, Heartbeat};
use atalho_store::{Db, Segment, Store, StoreError};

use super::{Destination, Source, TransferError};

/// Copies every row of `from`, on which no control plane may run, into `to`. `on_rows` hears of
/// each batch. Nothing starts on `to` until this has finished, and it can be run again until then.
pub async fn copy_store(
    from: Arc<dyn Store>,
    to: Arc<dyn Store>,
    on_rows: impl Fn(&'static str, usize),
) -> Result<(), TransferError> {
    let from = Source::open(from).await?;
    let before = heartbeats(&from.db).await?;
    let check_unused =
        async || (heartbeats(&from.db).await? == before).then_some(()).ok_or(TransferError::InUse);
    if before.iter().any(|&(_, fenced)| !fenced) {
        tokio::time::sleep(ALIVE_FOR).await;
        check_unused().await?;
    }
    let origin = format!("copy of {:016x}", from.cluster.identity().cluster);
    let to = Destination::begin(to, from.cluster.clone(), origin).await?;
    from.read_all(async |table, rows| {
        on_rows(table.name, rows.len());
        Ok(to.put(table, rows).await?)
    })
    .await?;
    check_unused().await?;
    to.finish().await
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
