//! The worker that adds the inbox to the counts, each click once, in a store without transactions.
//!
//! It works in numbered rounds. A round's plan is written first, and every row remembers the last
//! round that is in it. So whoever finds a plan left undone runs it again, and adds only what is missing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_model::{Actor, Event, EventKind, EventPartition, Record, Series, Totals, key_of};
use atalho_replication::{Job, Leadership, Regions, Worker};
use atalho_store::{Db, MessageBatch, Process, Queue, StoreError, try_join_bounded};
use prometheus_client::metrics::gauge::Gauge;

use crate::audit::EventPages;
use crate::clicks::{
    BOTS, CLICKS, ClickCounts, Counted, Counts, Day, DayKey, Facet, Figures, Ledger, Piece,
    Receipt, Tally,
};
use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::LinkRepo;

/// Between rounds, once it has caught up. A link's row is written once a round.
const PAUSE: Duration = Duration::from_secs(2);
/// 50,000 tallies.
const ROUND_PIECES: u32 = 128;
const PAGE_EVENTS: usize = 200;
/// A link's later tags get none of its clicks. Each costs two writes a round.
const TAGS_COUNTED: usize = 10;

pub(crate) struct ClickAggregator {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    link_repo: Arc<LinkRepo>,
    event_pages: Arc<EventPages>,
    click_counts: Arc<ClickCounts>,
    click_event_retention: Duration,
    rollups: Queue<DayKey>,
}

impl ClickAggregator {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            leadership: handles.replication.leadership.clone(),
            metrics: handles.metrics.clone(),
            link_repo: handles.link_repo.clone(),
            event_pages: handles.event_pages.clone(),
            click_counts: handles.click_counts.clone(),
            click_event_retention: handles.settings.click_event_retention,
            rollups: DayKey::queue(&handles.replication.db, handles.replication.regions.here),
        })
    }
}

impl Worker for ClickAggregator {
    const NAME: &str = "add up clicks";

    fn pause(&self) -> Duration {
        PAUSE
    }

    fn lag(&self) -> Option<&Gauge> {
        Some(&self.metrics.click_lag_seconds)
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        let mut is_behind = true;
        while std::mem::take(&mut is_behind) && self.leadership.is_leader(Job::Maintenance) {
            for region in self.regions.owned() {
                let inbox = Piece::queue(&self.db, region).replicated(region != self.regions.here);
                let ledger = Ledger::of(&self.db, region).await?;
                let round = Round { worker: self, region, ledger, inbox, rollups: &self.rollups };
                is_behind |= round.run().await? | self.click_counts.roll_up_some(region).await?;
            }
        }
        Ok(())
    }
}

/// A round of one region's ledger.
struct Round<'a> {
    worker: &'a ClickAggregator,
    region: RegionId,
    ledger: Ledger,
    inbox: Queue<Piece>,
    rollups: &'a Queue<DayKey>,
}

/// What became of one link's day.
struct Added {
    record: Option<Record>,
    totals: Counts,
    rollup: Option<(Timestamp, DayKey)>,
}

impl Round<'_> {
    /// Says whether more may be waiting.
    async fn run(mut self) -> Result<bool, StoreError> {
        let ClickAggregator { db, metrics, process, .. } = self.worker;
        let is_resumed = !self.ledger.plan.is_empty();
        let batches = if is_resumed { self.resume().await? } else { self.plan().await? };
        if batches.is_empty() && !is_resumed {
            return Ok(false);
        }
        let oldest = batches.iter().map(|(batch, _)| batch.due).min().unwrap_or(Timestamp::MAX);
        metrics.click_lag_seconds.set(process.earliest_now().since(oldest).as_secs().cast_signed());

        let pieces = batches
            .iter()
            .flat_map(|(batch, taken)| batch.items.iter().map(move |piece| (piece, *taken)));
        let news = Vec::from_iter(pieces.filter(|(piece, taken)| piece.tallies.len() > *taken));
        self.ledger.pages += self
            .add(by_link(news.iter().flat_map(|(piece, taken)| &piece.tallies[*taken..]).flatten()))
            .await?;
        let receipts =
            Vec::from_iter(news.iter().map(|(piece, _)| Receipt::new(piece, self.region)));
        if !receipts.is_empty() {
            db.put(&receipts).await?;
        }
        self.ledger.plan.clear();
        if self.ledger.save(db).await? {
            // One that stays is known by its receipt.
            try_join_bounded(batches.iter().map(|(batch, _)| self.inbox.remove(batch))).await?;
        }
        Ok(is_resumed || batches.len() >= ROUND_PIECES as usize)
    }

    async fn plan(&mut self) -> Result<Vec<(MessageBatch<Piece>, usize)>, StoreError> {
        let db = &self.worker.db;
        // All are due, even those from a control plane whose clock is ahead.
        let batches = self.inbox.due(Timestamp::MAX, ROUND_PIECES).await?;
        let receipts = batches.iter().map(async |batch| match batch.items.first() {
            Some(piece) => Receipt::taken(db, &piece.id).await,
            None => Ok(0),
        });
        let mut taken = try_join_bounded(receipts).await?;
        let mut in_this_round = BTreeMap::new();
        for (batch, taken) in batches.iter().zip(&mut taken) {
            for piece in &batch.items {
                let so_far = in_this_round.entry(&piece.id).or_insert(*taken);
                *taken = *so_far;
                *so_far = piece.tallies.len().max(*so_far);
            }
        }
        self.ledger.round += 1;
        self.ledger.plan =
            batches.iter().map(MessageBatch::handle).zip(taken.iter().copied()).collect();
        if batches.is_empty() || !self.ledger.save(db).await? {
            return Ok(Vec::new());
        }
        Ok(batches.into_iter().zip(taken).collect())
    }

    /// A batch is missing only if the round is done, or its region was lost with it.
    async fn resume(&self) -> Result<Vec<(MessageBatch<Piece>, usize)>, StoreError> {
        let batches =
            try_join_bounded(self.ledger.plan.iter().map(|(handle, _)| self.inbox.get(handle)))
                .await?;
        Ok(batches
            .into_iter()
            .zip(&self.ledger.plan)
            .filter_map(|(batch, (_, taken))| Some((batch?, *taken)))
            .collect())
    }

    /// Writes the rows of the links, and then those of their owners, domains and tags. Returns the
    /// count of pages of events, which is the same however often the round is run.
    async fn add(&self, links: Vec<((Counted, Day), Figures)>) -> Result<u64, StoreError> {
        let ClickAggregator { click_event_retention, metrics, .. } = self.worker;
        let (mut groups, mut rollups, mut pages) = (BTreeMap::<_, Figures>::new(), Vec::new(), 0);
        for links in links.chunks(PAGE_EVENTS) {
            let mut events = Vec::new();
            let added = try_join_bounded(
                links.iter().map(|((link, day), figures)| self.add_to_link(link, *day, figures)),
            )
            .await?;
            for (((link, day), figures), Added { record, totals, rollup }) in
                links.iter().zip(added)
            {
                let mut figures = figures.clone();
                figures.top.add(&link.name(), totals.of(&CLICKS));
                for scope in scopes(link, record.as_ref()) {
                    groups.entry((scope, *day)).or_default().add(&figures);
                }
                let has_grown = figures
                    .hours
                    .values()
                    .any(|counts| counts.of(&CLICKS) > 0 || counts.of(&BOTS) > 0);
                if has_grown && let Some(record) = record {
                    events.push(self.event(&record, *day, &totals));
                }
                rollups.extend(rollup);
            }
            if !click_event_retention.is_zero() {
                self.worker
                    .event_pages
                    .append(
                        EventPartition(self.region, Series::Clicks),
                        self.ledger.pages + pages,
                        events,
                        Default::default(),
                    )
                    .await?;
                pages += 1;
            }
        }
        metrics.click_rows.inc_by((links.len() + groups.len()) as u64);
        for groups in Vec::from_iter(groups).chunks(PAGE_EVENTS) {
            let writes = groups
                .iter()
                .map(|((scope, day), figures)| self.add_to(scope.clone(), *day, figures));
            rollups.extend(
                try_join_bounded(writes).await?.into_iter().filter_map(|added| added.rollup),
            );
        }
        self.rollups.push(rollups).await.map(|()| pages)
    }

    async fn add_to_link(
        &self,
        link: &Counted,
        day: Day,
        figures: &Figures,
    ) -> Result<Added, StoreError> {
        let record = self
            .worker
            .link_repo
            .get_or_salvage(&key_of(&link.0))
            .await?
            .record
            .filter(|record| Counted::of(record) == *link);
        Ok(Added { record, ..self.add_to(link.scope(), day, figures).await? })
    }

    async fn add_to(
        &self,
        scope: String,
        day: Day,
        figures: &Figures,
    ) -> Result<Added, StoreError> {
        let key = DayKey::new(scope, day, self.region);
        let (totals, has_hours) =
            match self.worker.click_counts.add_once(&key, self.ledger.round, figures).await {
                // Its own stats say that they cannot be had, and all others go on.
                Err(StoreError::BadRow(_)) => Default::default(),
                added => added?,
            };
        Ok(Added {
            record: None,
            totals,
            rollup: has_hours.then(|| (self.worker.click_counts.rolls_up_at(day), key)),
        })
    }

    fn event(&self, record: &Record, day: Day, counts: &Counts) -> Event {
        let clicks = counts.of(&CLICKS);
        let bots = counts.of(&BOTS);
        Event {
            id: format!("{}.{}.{day}.{}", record.id, self.region.0, clicks.saturating_add(bots)),
            at: self.worker.process.now(),
            totals: Some(Totals { day: day.to_string(), region: self.region, clicks, bots }),
            ..Event::of_link(EventKind::LinkClicked, &Actor::internal("clicks"), record)
        }
    }
}

fn by_link<'a>(tallies: impl Iterator<Item = &'a Tally>) -> Vec<((Counted, Day), Figures)> {
    let mut links = BTreeMap::<_, Figures>::new();
    for Tally(link, hour, visit, country, referrer, count) in tallies {
        let figures =
            links.entry((link.clone(), Day::of(Timestamp::from_hour(*hour)))).or_default();
        let counts = figures.hours.entry(hour % 24).or_default();
        counts.visits.add(visit, *count);
        counts.countries.add(country, *count);
        counts.referrers.add(referrer, *count);
    }
    links.into_iter().collect()
}

/// A click stays with the owner and the tags that its link has when it is added up.
fn scopes(link: &Counted, record: Option<&Record>) -> Vec<String> {
    let tags =
        record.iter().flat_map(|record| &record.tags).take(TAGS_COUNTED).map(|tag| Facet::Tag(tag));
    let facets = [Facet::All, Facet::Domain(key_of(&link.0).domain)].into_iter().chain(tags);
    let owners = [None].into_iter().chain(record.map(|record| Some(&*record.owner)));
    facets.flat_map(|facet| owners.clone().map(move |owner| facet.scope(owner))).collect()
}
