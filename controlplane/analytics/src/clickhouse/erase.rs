//! Hiding links' visits at once, and removing them from the disk later.

use std::time::Duration;

use serde::Serialize;

use super::Result;
use super::commit::settle;
use super::database::{Database, parameters};
use super::row::link_text;
use crate::visit::LinkRef;

pub(super) const IS_ERASED: &str = "link IN (SELECT link FROM erased)";
pub(super) const NOT_ERASED: &str = "link NOT IN (SELECT link FROM erased)";
const POLL: Duration = Duration::from_millis(250);

#[derive(Serialize, clickhouse::Row)]
struct Erased {
    link: String,
}

pub(super) async fn erase(db: &Database, links: &[LinkRef]) -> Result<()> {
    let rows = Vec::from_iter(links.iter().map(|link| Erased { link: link_text(link) }));
    db.insert::<Erased>("erased", rows).await
}

/// Whether any rollups of an erased link may still be on disk.
pub(super) async fn has_erased(db: &Database) -> Result<bool> {
    let select = format!(
        "SELECT count() > 0 FROM names
         WHERE hash IN (SELECT sipHash64(link) FROM erased) AND {IS_ERASED}"
    );
    Ok(db.query(&select).await?.fetch_one().await?)
}

pub(super) async fn overwrite(db: &Database) -> Result<()> {
    // A commit that is being applied may not know of the last erasures.
    settle(db).await?;
    for table in ["staged", "clicks", "rollups", "names", "totals"] {
        change(db, table, "DELETE", "true").await?;
    }
    let blank = "UPDATE tags = [], target = 0, blockers = [], text = ''";
    change(db, "links", blank, "(notEmpty(tags) OR text != '')").await?;

    // The server removes the parts that were replaced a little later.
    let now: u32 = db.query("SELECT toUnixTimestamp(now())").await?.fetch_one().await?;
    let replaced = format!(
        "SELECT count() FROM system.parts
         WHERE database = currentDatabase() AND NOT active AND rows > 0
             AND modification_time <= {now}"
    );
    while db.query(&replaced).await?.fetch_one::<u64>().await? > 0 {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Changes the erased links' rows that meet `condition`. It names the links, since replicas could
/// disagree on a subquery.
async fn change(db: &Database, table: &str, change: &str, condition: &str) -> Result<()> {
    let select = format!("SELECT DISTINCT link FROM {table} WHERE {IS_ERASED} AND {condition}");
    let links = db.query(&select).await?.fetch_all::<String>().await?;
    let alter = format!("ALTER TABLE {table} {change} WHERE link IN {{links:Array(String)}}");
    for links in parameters(&links) {
        db.query(&alter).await?.param("links", links).execute().await?;
    }
    Ok(())
}
