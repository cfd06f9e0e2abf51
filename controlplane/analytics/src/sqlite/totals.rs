//! Each link's running totals, so that a list of links need not read their rollups.

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, params};

use super::block::{self, Ids, bucket_of};
use super::filter::Filter;
use super::sums::Counts;
use super::{Result, catalogue};
use crate::query::Totals;
use crate::visit::{LinkRef, Visit};

pub(super) fn add(db: &Connection, visits: &[(&Visit, Ids)]) -> Result<()> {
    let mut added = HashMap::<_, Totals>::default();
    for (visit, ids) in visits.iter().filter(|(visit, _)| visit.origin.client.kind.is_redirect()) {
        let totals = added.entry((ids.link, visit.time.day())).or_default();
        totals.add(visit.origin.client.kind, visit.count.into());
    }
    let mut insert = db.prepare_cached("INSERT INTO pending_totals VALUES (?, ?, ?, ?)")?;
    for ((link, day), Totals { clicks, bots }) in added {
        insert.execute(params![link, day, clicks, bots])?;
    }
    Ok(())
}

/// Adds what is pending to the totals.
pub(super) fn apply_pending(db: &Connection) -> Result<()> {
    if !db.prepare_cached("SELECT 1 FROM pending_totals")?.exists([])? {
        return Ok(());
    }
    Ok(db.execute_batch(
        "INSERT INTO totals
         SELECT link, sum(clicks), sum(bots), day, sum(clicks), sum(bots) FROM pending_totals
         GROUP BY link, day
         ON CONFLICT DO UPDATE SET
             clicks = clicks + excluded.clicks,
             bots = bots + excluded.bots,
             day_clicks = day_clicks * (day >= excluded.day) + excluded.clicks * (day <= excluded.day),
             day_bots = day_bots * (day >= excluded.day) + excluded.bots * (day <= excluded.day),
             day = max(day, excluded.day);
         DELETE FROM pending_totals;",
    )?)
}

/// It leaves out what is pending.
pub(super) fn of(db: &Connection, links: &[LinkRef], day: Option<u32>) -> Result<Vec<Totals>> {
    let mut select =
        db.prepare("SELECT clicks, bots, day, day_clicks, day_bots FROM totals WHERE link = ?")?;
    let mut filter = Filter::default();
    let of_link = |link| {
        let Some((id, _)) = catalogue::find(db, link)? else { return Ok(Totals::default()) };
        let held = select.query_one([id], |row| row.try_into()).optional()?;
        let (clicks, bots, last_day, day_clicks, day_bots) = held.unwrap_or((0, 0, 0_u32, 0, 0));
        match day {
            None => Ok(Totals { clicks, bots }),
            Some(day) if day == last_day => Ok(Totals { clicks: day_clicks, bots: day_bots }),
            Some(day) if day > last_day => Ok(Totals::default()),
            Some(day) => of_earlier_day(db, &mut filter, id, day),
        }
    };
    links.iter().map(of_link).collect()
}

/// Of every link, likewise.
pub(super) fn clicks_by_link(db: &Connection) -> Result<Counts> {
    let (mut select, mut counts) =
        (db.prepare("SELECT link, clicks FROM totals")?, Counts::default());
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        counts.add(row.get(0)?, row.get(1)?);
    }
    Ok(counts)
}

fn of_earlier_day(db: &Connection, filter: &mut Filter, link: u32, day: u32) -> Result<Totals> {
    let mut totals = Totals::default();
    block::scan(db, bucket_of(link), day..=day, |block| {
        for row in block.rows().filter(|row| row.ids.link == link) {
            totals.add(filter.client(db, row.ids.client)?.kind, row.count.into());
        }
        Ok(())
    })?;
    Ok(totals)
}
