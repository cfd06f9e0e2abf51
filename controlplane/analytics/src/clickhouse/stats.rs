//! Adding up the rollups that a query matches.

use std::collections::BTreeMap;

use atalho_link::{Key, Timestamp};

use super::Result;
use super::catalogue::{StoredLinks, current_links};
use super::database::Database;
use super::erase::has_erased;
use super::filter::column;
use super::rollups::{Rollups, is_within};
use super::row::{kind_named, parse_link};
use crate::calendar::{QUARTER_MILLIS, quarters_of, whole_days};
use crate::query::{Dimension, Query, Report, Scope, keep_highest};

/// Fetched beyond the top links, for those among them that the catalogue leaves out.
const SPARE_LINKS: usize = 100;
/// The columns that count all visits, and those that count clicks. Each text is a projection's.
const OF_VISITS: &str = "device, slot";
const OF_CLICKS: [&str; 4] =
    ["country, browser, system", "referrer", "campaign, source, medium", "link_hash, target_hash"];

/// What is counted, its name there, the visits, and the visitors among them that have no hash.
type Sum = (String, String, i64, i64);
/// Names and their clicks.
type List = Vec<(String, u64)>;

pub(super) async fn stats(
    db: &Database,
    query: &Query,
    names: usize,
    top: usize,
) -> Result<Report> {
    let rollups = Rollups::new(query, has_erased(db).await?);
    let top = if matches!(query.scope, Scope::Link(_)) { 0 } else { top };
    let most = names.max(top.saturating_add(SPARE_LINKS));
    let of_clicks = if names > 0 || top > 0 { &OF_CLICKS[..] } else { &[] };
    // Reading a row costs more than adding it to one more list.
    let passes = if rollups.is_projected() {
        let lists = of_clicks.iter().map(|&columns| (columns.to_owned(), "is_click"));
        Vec::from_iter(lists.chain([(OF_VISITS.into(), "true")]))
    } else {
        let all = [&[OF_VISITS], of_clicks].concat().join(", ");
        vec![(all, "is_click"), (OF_VISITS.into(), "NOT is_click")]
    };
    let passes = passes.iter().map(|(columns, rows)| highest(&rollups, columns, rows, most));
    let others = [hashed_visitors(&rollups), coarse_visits(&rollups, query)];
    // One statement sees the table at one moment, so its figures agree.
    let select = format!("({})", Vec::from_iter(passes.chain(others)).join(") UNION ALL ("));
    let select = rollups.filter.bind(db.query(&select).await?);
    // Under a filter, the default leaves blocks so small that a year takes a quarter longer.
    let select = select.with_setting("max_block_size", "262144");
    let sums = select.with_setting("preferred_block_size_bytes", "0").fetch_all().await?;
    let (mut report, mut lists) = add_up(sums)?;

    let [links, targets] =
        ["link_hash", "target_hash"].map(|column| lists.remove(column).unwrap_or_default());
    let has_more_links = links.len() == most;
    let [links, targets] = named(db, [if top > 0 { links } else { Vec::new() }, targets]).await?;
    lists.insert(column(Dimension::Target).into(), targets);
    for dimension in Dimension::ALL {
        let list = lists.remove(column(dimension)).unwrap_or_default();
        report.lists.insert(dimension, keep_highest(list, names));
    }
    report.top_links = keep_highest(current(db, links).await?, top);
    if report.top_links.len() < top && has_more_links {
        let links = highest_current_links(db, &rollups, top).await?;
        report.top_links = keep_highest(current(db, links).await?, top);
    }
    Ok(report)
}

/// In one pass, the sums of every `slot`, and of the `most` highest values of each other column.
fn highest(rollups: &Rollups, columns: &str, condition: &str, most: usize) -> String {
    let each = Vec::from_iter(columns.split(", "));
    let slot = if each.contains(&"slot") { ", slot" } else { "" };
    let names = Vec::from_iter(each.iter().map(|column| format!("toString({column})"))).join(", ");
    // `grouping` has a bit for each column, from the highest, and only the one grouped by is zero.
    let place = format!("{} - toUInt8(log2({} - list))", each.len(), (1 << each.len()) - 1);
    format!(
        "SELECT ['{}'][{place}], [{names}][{place}], total, unhashed FROM (
             SELECT grouping({columns}) AS list, {columns},
                 sum(visits) AS total, sum(persons) AS unhashed
             FROM ({}) GROUP BY GROUPING SETS ({columns}) HAVING total > 0
             ORDER BY total DESC LIMIT {most} BY list{slot})",
        each.join("', '"),
        rollups.sums(columns, condition),
    )
}

/// Until its period is written anew, a hash that was taken back is in rows that add up to nothing.
fn hashed_visitors(rollups: &Rollups) -> String {
    let hashed = format!("{} AND is_click AND visitor > 0", rollups.rows());
    format!(
        "SELECT 'visitors', '', toInt64(uniqExact(visitor)), toInt64(0) {hashed}
         UNION ALL SELECT 'visitors', '', -toInt64(count()), toInt64(0) FROM (
             SELECT visitor {hashed} AND visitor IN (SELECT visitor {hashed} AND count <= 0)
             GROUP BY visitor HAVING sum(count) = 0)"
    )
}

fn coarse_visits(rollups: &Rollups, query: &Query) -> String {
    let (days, scope) = (is_within(&quarters_of(&whole_days(&query.span))), rollups.scope());
    format!(
        "SELECT 'coarse', '', sum(count), toInt64(0) FROM rollups
         WHERE {days} AND {scope} AND coarse"
    )
}

/// The report has no lists yet. Those come beside it, by their columns.
fn add_up(sums: Vec<Sum>) -> Result<(Report, BTreeMap<String, List>)> {
    let (mut report, mut lists) = (Report::default(), BTreeMap::<_, List>::new());
    for (what, name, sum, unhashed) in sums {
        let count = sum.unsigned_abs();
        match what.as_str() {
            "visitors" => report.visitors = report.visitors.wrapping_add_signed(sum),
            "coarse" => report.coarse_visits = count,
            "slot" => add_slot(&mut report, name.parse()?, count),
            // The rows that count commits.
            "device" if name.is_empty() => {}
            "device" => {
                let kind = kind_named(&name)?;
                report.kinds.insert(kind, count);
                report.visitors = report.visitors.wrapping_add_signed(unhashed);
                lists.entry(what).or_default().extend(kind.is_click().then_some((name, count)));
            }
            _ => lists.entry(what).or_default().push((name, count)),
        }
    }
    Ok((report, lists))
}

/// schema.sql says what a slot is.
fn add_slot(report: &mut Report, slot: u64, count: u64) {
    let (start, class) = (Timestamp::from_millis(slot / 4 * QUARTER_MILLIS), slot % 4);
    if class > 0 {
        let totals = report.quarters.entry(start).or_default();
        *(if class == 2 { &mut totals.bots } else { &mut totals.clicks }) += count;
        report.scans += if class == 3 { count } else { 0 };
    }
}

/// Puts texts in the place of their hashes. One that has just been erased is left out.
async fn named(db: &Database, lists: [List; 2]) -> Result<[List; 2]> {
    let hashes = Vec::from_iter(lists.iter().flatten().map(|(hash, _)| hash.as_str())).join(", ");
    if hashes.is_empty() {
        return Ok(lists);
    }
    let select = format!(
        "SELECT toString(hash), any(name) FROM names WHERE hash IN ({hashes}) GROUP BY hash"
    );
    let names = BTreeMap::<String, String>::from_iter(db.query(&select).await?.fetch_all().await?);
    let name = |(hash, count)| Some((names.get(&hash)?.clone(), count));
    Ok(lists.map(|list| list.into_iter().filter_map(name).collect()))
}

/// Those of the links that are in the catalogue and still have their keys.
async fn current(db: &Database, list: List) -> Result<Vec<(Key, u64)>> {
    let links = list.iter().map(|(link, _)| parse_link(link)).collect::<Result<Vec<_>>>()?;
    let stored = StoredLinks::of(db, &links).await?;
    let current = links.into_iter().zip(list).filter_map(|(link, (_, count))| {
        stored.get(&link)?.owner.is_some().then_some((link.key, count))
    });
    Ok(current.collect())
}

/// The slow way, for when the links with the most clicks are not current.
async fn highest_current_links(db: &Database, rollups: &Rollups, top: usize) -> Result<List> {
    let clicks = format!("{} AND is_click", rollups.rows());
    let keys = format!("key IN (SELECT replaceRegexpOne(link, '/[0-9]+$', '') {clicks})");
    let select = format!(
        "SELECT link, toUInt64(sum(count)) AS total {clicks} AND link IN ({})
         GROUP BY link HAVING total > 0 ORDER BY total DESC, link LIMIT {top}",
        current_links(&keys)
    );
    Ok(rollups.filter.bind(db.query(&select).await?).fetch_all().await?)
}
