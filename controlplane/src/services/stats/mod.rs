//! Reading the click counts of a link, or of many together.

pub(crate) mod edge_log;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Timestamp, parse_duration};
use atalho_model::{
    ApiError, Caller, Code, InField, Record, Role, check_owner, check_tag, given, key_of,
};
use atalho_protocol::v1::{self, Visit};
use atalho_store::{Db, Process, try_join_bounded};
pub use edge_log::{LogExcerpt, split_edge_log};

use crate::clicks::{
    BOTS, Breakdown, CLICKS, ClickCounts, Counted, Counts, Day, DayRow, Facet, REFUSALS,
    TOP_LINKS_MAX,
};
use crate::handles::Handles;
use crate::repo::LinkRepo;
use crate::services::shared::{Calls, DomainResolver, LinkFinder, Shared, TenantLimits, as_input};

const ROWS_PER_READ: u32 = 64;
const HOURLY_UP_TO: Duration = Duration::from_secs(3 * 24 * 60 * 60);
const TOP_LINKS: u32 = 10;
const REFERRERS_SHOWN: usize = 200;
/// Referrers and links held while days are added. Past it, the lowest are let go.
const NAMES_HELD: usize = 10_000;

pub(crate) struct ClickStats {
    db: Db,
    process: Arc<Process>,
    link_repo: Arc<LinkRepo>,
    click_counts: Arc<ClickCounts>,
    calls: Arc<Calls>,
    tenant_limits: Arc<TenantLimits>,
    resolver: Arc<DomainResolver>,
    finder: Arc<LinkFinder>,
}

impl ClickStats {
    pub(crate) fn new(handles: &Handles, shared: &Shared) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            link_repo: handles.link_repo.clone(),
            click_counts: handles.click_counts.clone(),
            calls: shared.calls.clone(),
            tenant_limits: shared.tenant_limits.clone(),
            resolver: shared.resolver.clone(),
            finder: shared.finder.clone(),
        })
    }

    pub(crate) async fn stats(
        &self,
        caller: &Caller,
        request: v1::StatsRequest,
    ) -> Result<v1::Stats, ApiError> {
        self.calls
            .run("stats", caller, Role::Viewer, async {
                let now = self.process.now();
                let from = given(&request.from)
                    .map(|text| time(text, now, 0))
                    .transpose()
                    .in_field("from")?;
                let to = given(&request.to)
                    .map(|text| time(text, now, 24))
                    .transpose()
                    .in_field("to")?;
                let span = from.unwrap_or(Timestamp::ZERO)..to.unwrap_or(Timestamp::MAX);
                if span.is_empty() {
                    return Err(ApiError::invalid("to", "it must be after from"));
                }
                let by_hour = match given(&request.interval) {
                    None => span.end.min(now).since(span.start) <= HOURLY_UP_TO,
                    Some(name @ ("hour" | "day")) => name == "hour",
                    Some(_) => return Err(ApiError::invalid("interval", "expected hour or day")),
                };
                let top = request.top.unwrap_or(TOP_LINKS) as usize;
                if top > TOP_LINKS_MAX {
                    return Err(ApiError::invalid(
                        "top",
                        format_args!("it must be at most {TOP_LINKS_MAX}"),
                    ));
                }
                let _permit = self.tenant_limits.permit(&caller.owner).await;
                let (scope, imported_clicks) = self.scope(caller, &request).await?;
                let sums = self.sum(scope, &span, by_hour).await?;
                let top_links = self.top_links(caller, sums.top.clone(), top).await?;
                Ok(v1::Stats {
                    top_links,
                    imported_clicks,
                    interval: if by_hour { "hour" } else { "day" }.into(),
                    ..present(sums)
                })
            })
            .await
    }

    pub(crate) async fn total_clicks(&self, record: &Record) -> Result<u64, ApiError> {
        let sums = self
            .sum(Counted::of(record).scope(), &(Timestamp::ZERO..Timestamp::MAX), false)
            .await?;
        Ok(sums.counts.of(&CLICKS))
    }

    /// With one link's imported clicks.
    async fn scope(
        &self,
        caller: &Caller,
        request: &v1::StatsRequest,
    ) -> Result<(String, u64), ApiError> {
        let owner = given(&request.owner);
        let tag = given(&request.tag);
        let domain = given(&request.domain);
        if let Some(slug) = request.link.clone() {
            if let Some(field) = owner.map(|_| "owner").or(tag.map(|_| "tag")) {
                return Err(ApiError::invalid(
                    field,
                    "it is for the stats of many links, not of one",
                ));
            }
            let link =
                v1::LinkRequest { slug, domain: request.domain.clone(), ..Default::default() };
            let record = self.finder.find(caller, &link).await?;
            return Ok((Counted::of(&record).scope(), record.imported_clicks()));
        }
        if let Some(owner) = owner {
            check_owner(owner).in_field("owner")?;
            if !caller.sees(owner) {
                return Err(Code::NotFound.because(format_args!("there is no owner {owner:?}")));
            }
        }
        let facet = match (tag, domain) {
            (None, None) => Facet::All,
            (Some(tag), None) => check_tag(tag).map(|()| Facet::Tag(tag)).in_field("tag")?,
            (None, domain) => {
                Facet::Domain(self.resolver.find_domain(domain).await.map_err(as_input)?.served.id)
            }
            (Some(_), Some(_)) => {
                return Err(ApiError::invalid("tag", "give a tag or a domain, not both"));
            }
        };
        Ok((facet.scope(owner.or((caller.role < Role::Moderator).then_some(&caller.owner))), 0))
    }

    /// An hour, or a day that is rolled up, counts whole if any of it is in `span`.
    async fn sum(
        &self,
        partition: String,
        span: &Range<Timestamp>,
        by_hour: bool,
    ) -> Result<Sums, ApiError> {
        let mut sums = Sums::default();
        let mut after = Some(Day::of(span.start).to_string());
        while after.is_some() {
            let range = atalho_store::Range {
                partition: partition.clone(),
                after,
                descending: false,
                limit: ROWS_PER_READ,
            };
            let mut rows = self.db.whole_range::<DayRow>(range).await?;
            rows.retain(|row| row.date().is_some_and(|day| day.at(0) < span.end));
            after = rows.get(ROWS_PER_READ as usize - 1).map(|last| last.day.clone());
            for (row, day) in rows.iter().filter_map(|row| Some((row, row.date()?))) {
                // A day with one hour is never rewritten.
                let is_whole =
                    row.rolled_up || self.click_counts.rolls_up_at(day) <= self.process.now();
                for (&hour, counts) in &row.figures.hours {
                    if is_whole || (day.at(hour) < span.end && span.start < day.at(hour + 1)) {
                        sums.add(day.at(if by_hour && !is_whole { hour } else { 0 }), counts);
                    }
                }
                sums.top.add_all(&row.figures.top);
            }
            sums.counts.referrers.trim_into_other(NAMES_HELD);
            sums.top.trim(NAMES_HELD);
        }
        Ok(sums)
    }

    /// A link that has gone to another owner, or whose key has, is left out.
    async fn top_links(
        &self,
        caller: &Caller,
        top: Breakdown,
        count: usize,
    ) -> Result<Vec<v1::Share>, ApiError> {
        let highest = top
            .highest_first()
            .into_iter()
            .filter_map(|(name, clicks)| Some((Counted::named(&name)?, clicks)));
        let shares =
            highest.take(2 * count).map(async |(link, count)| {
                let record = self.link_repo.get(&key_of(&link.0)).await?.record;
                let record = record
                    .filter(|record| Counted::of(record) == link && caller.sees(&record.owner));
                Ok::<_, ApiError>(record.map(|record| v1::Share {
                    name: self.resolver.short_url_of(&record.link),
                    count,
                }))
            });
        Ok(try_join_bounded(shares).await?.into_iter().flatten().take(count).collect())
    }
}

#[derive(Default)]
struct Sums {
    counts: Counts,
    /// Clicks and bots.
    series: BTreeMap<Timestamp, [u64; 2]>,
    top: Breakdown,
}

impl Sums {
    fn add(&mut self, step: Timestamp, counts: &Counts) {
        self.counts.add(counts);
        let [clicks, bots] = self.series.entry(step).or_default();
        *clicks = clicks.saturating_add(counts.of(&CLICKS));
        *bots = bots.saturating_add(counts.of(&BOTS));
    }
}

fn present(Sums { mut counts, series, .. }: Sums) -> v1::Stats {
    let clicks = counts.of(&CLICKS);
    let bots = counts.of(&BOTS);
    let list = |shares: Breakdown| {
        Vec::from_iter(
            shares.highest_first().into_iter().map(|(name, count)| v1::Share { name, count }),
        )
    };
    let kinds = |kinds: &[Visit]| {
        let mut shares = Breakdown::default();
        kinds.iter().for_each(|kind| shares.add(kind.name(), counts.visits.get(kind.name())));
        list(shares)
    };
    let [devices, bot_kinds, refused] = [&CLICKS[..], &BOTS, &REFUSALS].map(kinds);
    counts.referrers.trim_into_other(REFERRERS_SHOWN);
    counts.referrers.add("(direct)", clicks.saturating_sub(counts.referrers.total()));
    counts.countries.add("(unknown)", clicks.saturating_sub(counts.countries.total()));
    let steps = series.into_iter().filter(|(_, sums)| *sums != [0, 0]);
    v1::Stats {
        clicks,
        bots,
        series: steps
            .map(|(time, [clicks, bots])| v1::Step { time: time.to_string(), clicks, bots })
            .collect(),
        countries: list(counts.countries),
        referrers: list(counts.referrers),
        devices,
        bot_kinds,
        refused,
        ..Default::default()
    }
}

/// A date stands for its `hour`.
fn time(text: &str, now: Timestamp, hour: u32) -> Result<Timestamp, &'static str> {
    // In a query, a `+` that was not escaped has become a space.
    let exact = text.parse().or_else(|_| text.replace(' ', "+").parse());
    let read = exact
        .or_else(|_| text.parse().map(|day: Day| day.at(hour)))
        .or_else(|_| parse_duration(text).map(|ago| now - ago));
    read.map_err(
        |_| "expected a time such as 2030-01-31T12:00:00Z, a date, or a duration such as 7d",
    )
}
