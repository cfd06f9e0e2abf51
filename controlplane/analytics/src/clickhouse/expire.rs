//! Dropping what is past its retention, and merging the rollups of those days.

use atalho_link::Timestamp;

use super::Result;
use super::commit::{STAGE_SECONDS_MAX, Stage, settle, taken};
use super::database::Database;
use super::rollups::QUARTERS_IN_A_PERIOD;
use super::row::{ALIKE, Row};
use crate::calendar::QUARTERS_IN_A_DAY;
use crate::engine::Retention;
use crate::query::Position;

/// About so many hashes are merged in one commit, for which batches wait.
const SLICE_HASHES: u64 = 500_000;
/// In a partition of `commits`.
const COMMITS_TOGETHER: u64 = 100_000;

/// A day's hashes are merged in slices, and then its period is written anew. The steps that are
/// done are kept as what is taken of a batch, whose id changes when a late visit comes.
struct Step {
    id: String,
    day: u64,
    number: u64,
    slices: u64,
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

    let Some(step) = next_step(db, since).await? else { return Ok(false) };
    if step.number == step.slices {
        // The hashes that were taken back stay on disk until their rows meet, and are deleted.
        let period = step.day * QUARTERS_IN_A_DAY / QUARTERS_IN_A_PERIOD;
        for statement in [
            format!("OPTIMIZE TABLE rollups PARTITION ID '{period}' FINAL"),
            format!(
                "ALTER TABLE rollups DELETE IN PARTITION ID '{period}'
                 WHERE count = 0 AND people = 0"
            ),
        ] {
            // It need not wait for the other replicas.
            db.query(&statement).await?.with_setting("mutations_sync", "1").execute().await?;
        }
    }
    let stage = Stage::begin_rewrite(db).await?;
    if step.number < step.slices {
        merge(&stage, &step).await?;
    }
    stage.add(vec![Row::batch(&step.id, step.number + 1, Timestamp::MAX)]).await?;
    stage.commit(Position::default()).await?;
    Ok(true)
}

async fn next_step(db: &Database, since: Timestamp) -> Result<Option<Step>> {
    let select = format!(
        "SELECT toUInt64OrZero(substring(link, 8)) AS day, toUInt64(sum(clicks)) FROM totals
         WHERE startsWith(link, 'hashes/') AND day < {} GROUP BY day ORDER BY day",
        since.day()
    );
    let days = db.query(&select).await?.fetch_all::<(u64, u64)>().await?;
    let ids = Vec::from_iter(days.iter().map(|(day, hashes)| format!("#merged/{day}/{hashes}")));
    let taken = taken(db, &ids).await?;
    let mut steps = days.into_iter().zip(ids).map(|((day, hashes), id)| {
        let number = taken.get(&id).copied().unwrap_or(0);
        Step { id, day, number, slices: hashes.div_ceil(SLICE_HASHES) }
    });
    Ok(steps.find(|step| step.number <= step.slices))
}

/// A visitor keeps a hash only if that is needed to count them once: if they are in several rows,
/// of which a query could match any. The row of any other is taken back, and added as one person's.
async fn merge(stage: &Stage<'_>, Step { day, number, slices, .. }: &Step) -> Result<()> {
    let lone = format!(
        "(SELECT link, quarter, {ALIKE}, visitor, sum(count) AS total FROM rollups
          WHERE day = {day} AND visitor > 0 AND visitor % {slices} = {number}
          GROUP BY ALL HAVING total > 0 QUALIFY count() OVER (PARTITION BY link, visitor) = 1)
         ARRAY JOIN [-1, 1] AS sign"
    );
    stage.add_rollups("if(sign < 0, visitor, 0), sign > 0, sign * total", &lone).await
}
