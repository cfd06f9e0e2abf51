//! Finding links, by reading the last version of each.

use atalho_link::Timestamp;
use clickhouse::query::Query as Statement;

use super::Result;
use super::database::Database;
use super::erase::NOT_ERASED;
use super::filter::Parameters;
use super::rollups::is_within;
use super::row::parse_link;
use crate::calendar::{Span, quarters_of};
use crate::listing::{Spelling, Word};
use crate::search::{Matches, Order, Paging, Rank, Search};

/// Few keys have had several links.
const HAS_ITS_KEY: &str = "(key, generation) NOT IN (
    SELECT key, arrayJoin(range(max(generation))) FROM links WHERE generation > 0 GROUP BY key)";
/// The blocks are in the statement, since they may not fit a parameter.
const STATEMENT_BYTES_MAX: usize = 16 << 20;

struct Matcher {
    /// `FROM` and `WHERE`.
    matches: String,
    parameters: Parameters,
}

pub(super) async fn search(db: &Database, search: &Search, paging: &Paging) -> Result<Matches> {
    let (mut matcher, Paging { order, after, limit, total_max }) = (Matcher::new(search), paging);
    let (direction, is_past) = match order {
        Order::FewestClicks(_) => ("ASC", ">"),
        Order::MostClicks(_) | Order::Newest => ("DESC", "<"),
    };
    let is_ahead = after.as_ref().map_or("true".into(), |Rank { clicks, link_id }| {
        let link_id = matcher.parameters.add(link_id);
        format!("clicks {is_past} {clicks} OR clicks = {clicks} AND link_id < {link_id}")
    });
    let matches = &matcher.matches;
    let ranked = match order.span() {
        None => format!("(SELECT link, link_id, toUInt64(0) AS clicks {matches})"),
        Some(span) => format!(
            "(SELECT link, link_id {matches}) AS listed LEFT JOIN ({}) AS counted USING link",
            clicks_by_link(span)
        ),
    };
    let page = format!(
        "SELECT link, clicks, link_id FROM {ranked} WHERE {is_ahead}
         ORDER BY clicks {direction}, link_id DESC LIMIT {limit}"
    );
    let total = format!("SELECT count() FROM (SELECT 1 {matches} LIMIT {total_max})");
    let (page, total) = tokio::try_join!(
        matcher.query(db, &page).await?.fetch_all::<(String, u64, String)>(),
        matcher.query(db, &total).await?.fetch_one::<u64>(),
    )?;
    let link = |(link, clicks, link_id): (String, _, _)| {
        Ok((parse_link(&link)?, Rank { clicks, link_id }))
    };
    Ok(Matches {
        links: page.into_iter().map(link).collect::<Result<_>>()?,
        total: total.try_into()?,
    })
}

pub(super) async fn tags(
    db: &Database,
    search: &Search,
    most: usize,
) -> Result<Vec<(String, u64)>> {
    let matcher = Matcher::new(search);
    let select = format!(
        "SELECT tag, count() AS total FROM (SELECT tags {}) ARRAY JOIN arrayDistinct(tags) AS tag
         GROUP BY tag ORDER BY total DESC, tag LIMIT {most}",
        matcher.matches
    );
    Ok(matcher.query(db, &select).await?.fetch_all().await?)
}

fn clicks_by_link(span: &Span) -> String {
    let sums = if *span == (Timestamp::ZERO..Timestamp::MAX) {
        "sum(totals.clicks)) AS clicks FROM totals".into()
    } else {
        format!(
            "sum(count)) AS clicks FROM rollups WHERE is_click AND {}",
            is_within(&quarters_of(span))
        )
    };
    format!("SELECT link, toUInt64({sums} GROUP BY link")
}

impl Matcher {
    fn new(Search { owner, domain, tag, words, target, state }: &Search) -> Self {
        let mut parameters = Parameters::default();
        let mut conditions = parameters.of_links(owner, *domain, tag);
        conditions.extend(target.map(|hash| format!("target = {hash}")));
        conditions.extend(state.as_ref().map(|state| {
            let blocked = list(state.blocked.iter());
            state.condition(&format!("arrayExists(blocker -> blocker IN ({blocked}), blockers)"))
        }));
        conditions.extend(words.iter().map(|word| has_word(word, &mut parameters)));
        conditions.extend(["owner != ''", "is_listed", HAS_ITS_KEY, NOT_ERASED].map(String::from));
        Self { matches: format!("FROM links FINAL WHERE {}", conditions.join(" AND ")), parameters }
    }

    async fn query(&self, db: &Database, sql: &str) -> Result<Statement> {
        let statement = self.parameters.bind(db.query(sql).await?);
        // An index that skipped a link's last version would bring back an earlier one.
        let statement = statement.with_setting("use_skip_indexes_if_final_exact_mode", "1");
        Ok(statement.with_setting("max_query_size", STATEMENT_BYTES_MAX.to_string()))
    }
}

fn has_word(word: &Word, parameters: &mut Parameters) -> String {
    let has = |Spelling { text, domains }: &Spelling| {
        let is_here = domains.as_ref().map_or("true".into(), |domains| {
            let domains = list(domains.iter().map(|domain| domain.0));
            format!("toUInt32(substringIndex(key, '/', 1)) IN ({domains})")
        });
        format!("{is_here} AND position(text, {}) > 0", parameters.add(text))
    };
    format!("({})", Vec::from_iter(word.0.iter().map(has)).join(" OR "))
}

fn list(numbers: impl Iterator<Item = impl ToString>) -> String {
    Vec::from_iter(numbers.map(|number| number.to_string())).join(", ")
}
