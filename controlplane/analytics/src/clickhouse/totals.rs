//! The redirects of some links, and the paths that had none.

use std::collections::BTreeMap;
use std::ops::Range;

use atalho_link::DomainId;

use super::Result;
use super::database::{Database, parameters};
use super::erase::NOT_ERASED;
use super::row::{is_kind, link_text};
use crate::calendar::{Span, quarters_of};
use crate::query::Totals;
use crate::visit::{LinkRef, VisitKind};

pub(super) async fn of(db: &Database, links: &[LinkRef], day: Option<u32>) -> Result<Vec<Totals>> {
    let sums = match day {
        None => "sum(clicks), sum(bots) FROM totals WHERE true".into(),
        Some(day) => format!(
            "sumIf(count, is_click), sumIf(count, {}) FROM rollups WHERE day = {day}",
            is_kind(VisitKind::is_bot),
        ),
    };
    let select = format!(
        "SELECT link, {sums} AND link IN {{links:Array(String)}} AND {NOT_ERASED} GROUP BY link"
    );
    let (links, mut found) = (Vec::from_iter(links.iter().map(link_text)), BTreeMap::new());
    for links in parameters(&links) {
        let select = db.query(&select).await?.param("links", links);
        for (link, clicks, bots) in select.fetch_all::<(String, u64, u64)>().await? {
            found.insert(link, Totals { clicks, bots });
        }
    }
    Ok(links.iter().map(|link| found.get(link).copied().unwrap_or_default()).collect())
}

pub(super) async fn misses(
    db: &Database,
    span: &Span,
    domain: Option<DomainId>,
    top: usize,
) -> Result<Vec<(String, u64)>> {
    let domain = domain.map_or("true".into(), |domain| format!("domain = {}", domain.0));
    let Range { start, end } = quarters_of(span);
    let select = format!(
        "SELECT path, sum(count) AS total FROM misses FINAL
         WHERE quarter >= {start} AND quarter < {end} AND {domain}
         GROUP BY path ORDER BY total DESC, path LIMIT {top}"
    );
    Ok(db.query(&select).await?.fetch_all().await?)
}
