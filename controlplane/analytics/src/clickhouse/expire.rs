//! Dropping what is past its retention, and merging the rollups of the periods that are.

use atalho_link::Timestamp;

use super::Result;
use super::commit::{STAGE_SECONDS_MAX, Stage, settle, taken};
use super::database::Database;
use super::rollups::DAYS_IN_A_PERIOD;
use super::row::{ALIKE, Row};
use crate::engine::Retention;
use crate::query::Position;

/// About so many hashes are merged in one commit, for which batches wait.
const SLICE_HASHES: u64 = 500_000;
/// In a partition of `commits`.
const COMMITS_TOGETHER: u64 = 100_000;

/// Once a period is past the retention, each day's hashes are merged in slices, and then the period
/// is written anew. The steps that are done are kept as what is taken of a batch, whose id changes
/// when a late visit comes.
struct Step {
    id: String,
    /// How many of that id are done.
    number: u64,
    work: Work,
}

enum Work {
    Merge { day: u64, slices: u64 },
    Rewrite { period: u64 },
}

/// Says whether more is waiting.
pub(super) async fn expire(db: &Database, Retention { now, since }: Retention) -> Result<bool> {
    // After this, a stage that is too old to be committed is of no more use.
    let seconds: u32 = db.query("SELECT toUnixTimestamp(now())").await?.fetch_one().await?;
    let last_commit = settle(db).await?;
    for (table, end) in [
        ("staged", (u64::from(seconds) / STAGE_SECONDS_MAX).saturating_sub(2)),
        ("commits", (last_commit / COMMITS_TOGETHER).saturating_sub(1)),
        ("clicks", since.day().into()),
        ("misses", since.day().into()),
        ("batches", now.day().into()),
    ] {
        db.drop_before(table, end).await?;
    }

    let Some(Step { id, number, work }) = next_step(db, since).await? else { return Ok(false) };
    if let Work::Rewrite { period } = work {
        rewrite(db, period).await?;
    }
    let stage = Stage::begin_rewrite(db).await?;
    if let Work::Merge { day, slices } = work {
        merge(&stage, day, &format!("visitor % {slices} = {number}")).await?;
    }
    stage.add(vec![Row::batch(&id, number + 1, Timestamp::MAX)]).await?;
    stage.commit(Position::default()).await?;
    Ok(true)
}

async fn next_step(db: &Database, since: Timestamp) -> Result<Option<Step>> {
    let select = format!(
        "SELECT toUInt64OrZero(substring(link, 8)) AS day, toUInt64(sum(clicks)) FROM totals
         WHERE startsWith(link, 'hashes/') AND day < {} GROUP BY day ORDER BY day",
        u64::from(since.day()) / DAYS_IN_A_PERIOD * DAYS_IN_A_PERIOD
    );
    let days = db.query(&select).await?.fetch_all::<(u64, u64)>().await?;
    let mut steps = Vec::new();
    for days in days.chunk_by(|a, b| a.0 / DAYS_IN_A_PERIOD == b.0 / DAYS_IN_A_PERIOD) {
        steps.extend(days.iter().map(|&(day, hashes)| {
            let slices = hashes.div_ceil(SLICE_HASHES);
            (format!("#merged/{day}/{hashes}"), slices, Work::Merge { day, slices })
        }));
        let (period, hashes) = (days[0].0 / DAYS_IN_A_PERIOD, days.iter().map(|day| day.1));
        let id = format!("#rewritten/{period}/{}", hashes.sum::<u64>());
        steps.push((id, 1, Work::Rewrite { period }));
    }
    let taken = taken(db, &Vec::from_iter(steps.iter().map(|(id, ..)| id.clone()))).await?;
    Ok(steps.into_iter().find_map(|(id, count, work)| {
        let number = taken.get(&id).copied().unwrap_or(0);
        (number < count).then_some(Step { id, number, work })
    }))
}

/// The hashes that were taken back stay on disk until their rows meet, and are deleted.
async fn rewrite(db: &Database, period: u64) -> Result<()> {
    for statement in [
        format!("OPTIMIZE TABLE rollups PARTITION ID '{period}' FINAL"),
        format!(
            "ALTER TABLE rollups DELETE IN PARTITION ID '{period}' WHERE count = 0 AND people = 0"
        ),
    ] {
        // It need not wait for the other replicas.
        let statement = db.query(&statement).await?.with_setting("mutations_sync", "1");
        statement.with_setting("optimize_throw_if_noop", "1").execute().await?;
    }
    Ok(())
}

/// A visitor keeps a hash only if that is needed to count them once: if they are in several rows,
/// of which a query could match any. The row of any other is taken back, and added as one person's.
async fn merge(stage: &Stage<'_>, day: u64, is_in_slice: &str) -> Result<()> {
    let lone = format!(
        "(SELECT link, quarter, {ALIKE}, visitor, sum(count) AS total FROM rollups
          WHERE day = {day} AND visitor > 0 AND {is_in_slice}
          GROUP BY ALL HAVING total > 0 QUALIFY count() OVER (PARTITION BY link, visitor) = 1)
         ARRAY JOIN [-1, 1] AS sign"
    );
    stage.add_rollups("if(sign < 0, visitor, 0), sign > 0, sign * total", &lone).await
}
