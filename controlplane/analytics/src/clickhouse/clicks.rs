//! Listing single clicks.

use std::ops::RangeInclusive;

use atalho_link::{Timestamp, Utm};
use serde::Deserialize;

use super::Result;
use super::catalogue::StoredLinks;
use super::commit::last_position;
use super::database::Database;
use super::erase::NOT_ERASED;
use super::filter::Filter;
use super::row::{ORIGIN, is_kind, kind_named, parse_link};
use crate::query::{Click, ClickPage, Position, Query};
use crate::visit::{Client, LinkRef, Origin, Visit, VisitKind, Visitors};

#[derive(Deserialize, clickhouse::Row)]
struct StoredClick {
    position: u64,
    time: u64,
    link: String,
    device: String,
    scan: bool,
    coarse: bool,
    country: String,
    browser: String,
    system: String,
    referrer: String,
    campaign: String,
    source: String,
    medium: String,
    target: String,
}

pub(super) async fn page(
    db: &Database,
    query: &Query,
    with_bots: bool,
    positions: RangeInclusive<Position>,
    limit: usize,
) -> Result<ClickPage> {
    let end = last_position(db).await?.min(*positions.end());
    // No click's position is before its time.
    let after = Position::before(query.span.start).min(end).max(*positions.start());
    if after >= end {
        return Ok(ClickPage { clicks: Vec::new(), through: after, has_more: false });
    }
    let filter = Filter::new(query);
    let Filter { scope, values, .. } = &filter;
    let kinds = is_kind(if with_bots { VisitKind::is_redirect } else { VisitKind::is_click });
    let [since, until] = [query.span.start, query.span.end].map(Timestamp::millis);
    let select = format!(
        "SELECT position, time, link, {ORIGIN}, target FROM clicks
         WHERE position > {} AND position <= {} AND time >= {since} AND time < {until}
             AND {scope} AND {NOT_ERASED} AND {values} AND {kinds}
         ORDER BY position LIMIT 1 BY position, moved LIMIT {}",
        after.0,
        end.0,
        limit.saturating_add(1),
    );
    let mut rows = filter.bind(db.query(&select).await?).fetch_all::<StoredClick>().await?;
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    let last = rows.last().map_or(after, |row| Position(row.position));

    let links = rows.iter().map(|row| parse_link(&row.link)).collect::<Result<Vec<_>>>()?;
    let stored = StoredLinks::of(db, &links).await?;
    let clicks = rows.into_iter().zip(links).map(|(row, link)| row.into_click(link, &stored));
    let clicks = clicks.collect::<Result<_>>()?;
    Ok(ClickPage { clicks, through: if has_more { last } else { end }, has_more })
}

impl StoredClick {
    fn into_click(self, link: LinkRef, stored: &StoredLinks) -> Result<Click> {
        let Self { scan, coarse, country, browser, system, campaign, source, medium, .. } = self;
        let client =
            Client { kind: kind_named(&self.device)?, country, browser, system, scan, coarse };
        let utm = Utm { campaign, source, medium };
        let stored = stored.get(&link);
        Ok(Click {
            position: Position(self.position),
            link_id: stored.map(|stored| stored.link_id.clone()).unwrap_or_default(),
            owner: stored.and_then(|stored| stored.owner.clone()),
            visit: Visit {
                time: Timestamp::from_millis(self.time),
                link: link.into(),
                origin: Origin { client, referrer: self.referrer, utm }.into(),
                target: self.target.into(),
                visitors: Visitors::Counted(0),
                count: 1,
            },
        })
    }
}
