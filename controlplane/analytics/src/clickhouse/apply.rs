//! Copying a commit's rows from their stage to the tables. Anyone may do it, at any time, again.

use super::Result;
use super::commit::Commit;
use super::database::Database;
use super::erase::NOT_ERASED;
use super::rollups::QUARTERS_IN_A_PERIOD;
use super::row::{ALIKE, ORIGIN, is_kind};
use crate::calendar::{QUARTER_MILLIS, QUARTERS_IN_A_DAY};
use crate::visit::VisitKind;

pub(super) async fn apply(db: &Database, commit: &Commit) -> Result<()> {
    let Commit { stage, base, .. } = commit;
    let staged = format!("FROM staged WHERE stage = {stage} AND {NOT_ERASED}");
    let clicks = format!(
        "INSERT INTO clicks
         SELECT number + if(role = 'visit', {base}, 0), time, link, {ORIGIN}, target, moved
         {staged} AND role IN ('visit', 'click') AND number > 0"
    );
    let misses = format!(
        "INSERT INTO misses
         SELECT intDiv(time, {QUARTER_MILLIS}), number, target,
             if(moved = 0, stage, moved), sum(count)
         {staged} AND role = 'miss' GROUP BY ALL"
    );
    let batches =
        format!("INSERT INTO batches SELECT target, number, time {staged} AND role = 'batch'");
    let copy = async |roles: &[&str], insert: &str| -> Result<()> {
        if commit.roles.iter().any(|role| roles.contains(&role.as_str())) {
            db.write(insert).await?.execute().await?;
        }
        Ok(())
    };
    let visits = format!("{staged} AND role = 'visit'");
    tokio::try_join!(
        copy(&["visit", "click"], &clicks),
        copy(&["miss"], &misses),
        copy(&["batch"], &batches),
        add_rollups(db, commit, &visits),
    )?;
    // Last, since it says that the commit is in every table.
    add_totals(db, commit.number, &visits).await
}

async fn add_rollups(db: &Database, commit: &Commit, visits: &str) -> Result<()> {
    let number = commit.number;
    for &period in &commit.periods {
        let first = u64::from(period) * QUARTERS_IN_A_PERIOD;
        let held = format!(
            "SELECT sum(count) FROM rollups WHERE day = {} AND NOT is_click AND link = 'commit'",
            first / QUARTERS_IN_A_DAY
        );
        let blank = "'', false, false, '', '', '', '', '', '', '', '', 0";
        let insert = format!(
            "INSERT INTO rollups WITH ({held}) AS held SELECT * FROM (
                 SELECT link, intDiv(time, {QUARTER_MILLIS}) AS quarter, {ALIKE},
                     visitor, people, count
                 {visits} AND intDiv(quarter, {QUARTERS_IN_A_PERIOD}) = {period}
                 UNION ALL SELECT 'commit', {first}, {blank}, 0, 0, {number} - held
             ) WHERE held < {number}"
        );
        add_once(db, &insert, &held, number).await?;
    }
    Ok(())
}

async fn add_totals(db: &Database, number: u64, visits: &str) -> Result<()> {
    let held = "SELECT sum(clicks) FROM totals WHERE link = 'commit'";
    let (is_click, is_bot) = (is_kind(VisitKind::is_click), is_kind(VisitKind::is_bot));
    let insert = format!(
        "INSERT INTO totals WITH ({held}) AS held SELECT * FROM (
             SELECT link, sumIf(count, {is_click}), sumIf(count, {is_bot}) {visits} GROUP BY link
             UNION ALL SELECT concat('hashes/', toString(day)), toInt64(count()), 0
             {visits} AND visitor != 0 AND count > 0 GROUP BY intDiv(time, 86400000) AS day
             UNION ALL SELECT 'commit', {number} - held, 0
         ) WHERE held < {number}"
    );
    add_once(db, &insert, held, number).await
}

/// Sums must not come twice. So their part has a row that makes `held` the commit's number, and
/// `insert` adds nothing once it is. The token stops those that run at the same time.
async fn add_once(db: &Database, insert: &str, held: &str, number: u64) -> Result<()> {
    for attempt in db.attempts() {
        db.write_once(insert, format!("{number}/{attempt}")).await?.execute().await?;
        if db.query(held).await?.fetch_one::<i64>().await? >= number.cast_signed() {
            return Ok(());
        }
    }
    Err(format!("the sums of commit {number} were not taken").into())
}
