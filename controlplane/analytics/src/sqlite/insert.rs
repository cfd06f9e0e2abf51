//! Taking batches, within one transaction.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, params};

use super::block::{self, Partition, Rollup, bucket_of};
use super::dictionary::Encoder;
use super::{Result, clicks, totals};
use crate::calendar::QUARTER_MILLIS;
use crate::engine::Retention;
use crate::visit::{Batch, Miss, Visit};

pub(super) fn insert(
    db: &Connection,
    encoder: &mut Encoder,
    batches: &[Batch],
    retention: Retention,
) -> Result<()> {
    let mut visits = Vec::new();
    for batch in batches {
        let taken = take(db, batch)?;
        if taken.is_none() {
            for miss in batch.misses.iter().filter(|miss| miss.time >= retention.since) {
                add_miss(db, miss)?;
            }
        }
        for visit in batch.visits.iter().skip(taken.unwrap_or(0)).flatten() {
            visits.extend(encoder.encode(db, visit)?.map(|ids| (visit, ids)));
        }
    }
    visits.sort_by_key(|(visit, _)| visit.time);

    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for &(&Visit { time, visitors, count, .. }, ids) in &visits {
        let partition = Partition { bucket: bucket_of(ids.link), day: time.day() };
        let quarter = Rollup::quarter_of(time);
        partitions.entry(partition).or_default().push(Rollup { ids, quarter, visitors, count });
    }
    for (partition, rows) in partitions {
        block::append(db, partition, &rows)?;
    }
    totals::add(db, &visits)?;
    visits.retain(|(visit, _)| visit.is_single() && visit.time >= retention.since);
    clicks::append(db, &visits, retention.now)
}

pub(super) fn taken(db: &Connection, id: &str) -> Result<Option<usize>> {
    let mut select = db.prepare_cached("SELECT taken FROM batches WHERE id = ?")?;
    Ok(select.query_one([id], |row| row.get(0)).optional()?)
}

/// Notes the batch, and returns how many of its visits had been taken before, if it is known.
fn take(db: &Connection, batch: &Batch) -> Result<Option<usize>> {
    let taken = taken(db, &batch.id)?;
    if taken < Some(batch.visits.len()) {
        let mut replace = db.prepare_cached("REPLACE INTO batches VALUES (?, ?, ?)")?;
        replace.execute(params![batch.id, batch.visits.len(), batch.remembered_until.millis()])?;
    }
    Ok(taken)
}

fn add_miss(db: &Connection, Miss { time, domain, path, count }: &Miss) -> Result<()> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO misses VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET count = count + ?4",
    )?;
    upsert.execute(params![time.millis() / QUARTER_MILLIS, domain.0, path, count])?;
    Ok(())
}
