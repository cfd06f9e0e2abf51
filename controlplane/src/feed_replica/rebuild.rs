//! A replica from nothing but the store, by a scan of all its segments side by side.

use std::io::ErrorKind;
use std::sync::Arc;

use atalho_link::Link;
use atalho_model::Record;
use atalho_replication::Log;
use atalho_snapshot::{Builder, Replica};
use atalho_store::{Db, Segment, Stored};
use futures_util::future::try_join_all;
use tokio::sync::{mpsc, oneshot};

use super::{Failure, FeedReplica};

const SEGMENTS: u32 = 8;

pub(crate) async fn rebuild(
    feed_replica: &Arc<FeedReplica>,
    db: &Db,
    log: &Log,
) -> Result<Replica, Failure> {
    // The scan is no picture of one moment, but the deltas after this cursor put right whatever it
    // misses.
    let cursor = log.in_store();
    let (pages, mut scanned) = mpsc::channel::<Vec<Link>>(SEGMENTS as usize);
    let (finished, was_finished) = oneshot::channel();

    let feed_replica = feed_replica.clone();
    let building = tokio::task::spawn_blocking(move || -> Result<Replica, Failure> {
        match std::fs::remove_dir_all(&feed_replica.folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        let mut builder =
            Builder::new(&feed_replica.folder, feed_replica.identity, &feed_replica.options)?;
        while let Some(links) = scanned.blocking_recv() {
            links.iter().try_for_each(|link| builder.push(link, 0))?;
        }
        if was_finished.blocking_recv() != Ok(true) {
            return Err("the scan was cut short".into());
        }
        builder.finish(&cursor, drop, drop)?;
        Ok(feed_replica.open()?)
    });

    let scans =
        (0..SEGMENTS).map(|index| scan(db, Segment { index, count: SEGMENTS }, pages.clone()));
    let scans = try_join_all(scans);
    drop(pages);
    let scanned = scans.await;
    // The builder is waited for even after a failure, so that the next one finds the folder free.
    let _ = finished.send(scanned.is_ok());
    let built = building.await?;
    scanned.and(built)
}

async fn scan(db: &Db, segment: Segment, pages: mpsc::Sender<Vec<Link>>) -> Result<(), Failure> {
    let mut from = None;
    loop {
        let atalho_store::Page { rows, next } = db.page(Record::TABLE, segment, from).await?;
        // Without what can be salvaged of a damaged row, its key would get 404.
        let records = rows
            .into_iter()
            .filter_map(|row| db.damage.decode(&row).ok().or_else(|| Record::salvage(row)));
        // If the builder has failed, its own error says why.
        let taken = pages.send(records.map(|record| record.link).collect()).await;
        from = next.filter(|_| taken.is_ok());
        if from.is_none() {
            return Ok(());
        }
    }
}
