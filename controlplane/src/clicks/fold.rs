//! The worker that adds the inbox to the counts, each click once, in a store without transactions.
//!
//! It works in numbered rounds. A round's plan is written first, and every row remembers the last
//! round that is in it. So whoever finds a plan left undone runs it again, and adds only what is missing.

use std::collections::BTreeMap;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_model::{Actor, CLICKED, Event, Lane, Record, Series, Totals, key_of};
use atalho_store::{
    Db, Kind, Label, Numeral, Parcel, Queue, REQUEST_ID, StoreError, Stored, Table, all,
};
use serde::{Deserialize, Serialize};

use super::counts::{BOTS, CLICKS, Counts};
use super::days::{Counted, Day, Facet, Figures, Place};
use super::inbox::{Piece, Receipt, Tally};
use crate::instance::{Instance, Job};

/// Between rounds, once it has caught up. A link's row is written once a round.
const PAUSE: Duration = Duration::from_secs(2);
/// 50,000 tallies.
const ROUND_PIECES: u32 = 128;
const PAGE_EVENTS: usize = 200;
/// A link's later tags get none of its clicks. Each costs two writes a round.
const TAGS_COUNTED: usize = 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Ledger {
    cluster: Numeral,
    pub(crate) region_id: Numeral,
    request_id: String,
    round: u64,
    /// Its parcels, each with the count of tallies that were taken before. Empty once it is done.
    plan: Vec<(Label, usize)>,
    /// Of click totals, in the rounds that are done.
    pub(crate) pages: u64,
}

impl Stored for Ledger {
    const TABLE: &'static Table = &Table {
        name: "click_ledgers",
        conditional: true,
        partition: "cluster",
        sort: "region_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("round", Kind::Integer),
            ("plan", Kind::Json),
            ("pages", Kind::Integer),
        ],
    };

    /// The round's pieces are then taken again, unless they have their receipts.
    fn stand_ins() -> serde_json::Value {
        serde_json::json!({"plan": []})
    }
}

impl Ledger {
    pub(crate) async fn of(db: &Db, region: RegionId) -> Result<Self, StoreError> {
        let cluster = db.cluster;
        let region_id = Numeral(region.0.into());
        let stored = db.get(&cluster.to_string(), &region_id.to_string()).await?;
        Ok(stored.unwrap_or(Self {
            cluster,
            region_id,
            request_id: String::new(),
            round: 0,
            plan: Vec::new(),
            pages: 0,
        }))
    }

    /// False if another worker has been at it.
    async fn save(&mut self, db: &Db) -> Result<bool, StoreError> {
        let expected = std::mem::replace(&mut self.request_id, db.process.request_id());
        db.swap_over(self, &expected).await
    }
}

/// A round of one region's ledger.
struct Round<'a> {
    instance: &'a Instance,
    region: RegionId,
    ledger: Ledger,
    inbox: Queue<Piece>,
    rollups: &'a Queue<Place>,
}

/// What became of one link's day.
struct Added {
    record: Option<Record>,
    totals: Counts,
    rollup: Option<(Timestamp, Place)>,
}

impl Instance {
    pub(crate) async fn fold_for_ever(&self) {
        let rollups = Place::queue(&self.db, self.regions.here);
        let rounds = async || {
            let mut is_behind = true;
            while std::mem::take(&mut is_behind) && self.holds(Job::Steward) {
                for region in self.regions.in_our_care() {
                    let inbox =
                        Piece::queue(&self.db, region).replicated(region != self.regions.here);
                    let round = Round {
                        instance: self,
                        region,
                        ledger: Ledger::of(&self.db, region).await?,
                        inbox,
                        rollups: &rollups,
                    };
                    is_behind |= round.run().await? | self.roll_up_some(region).await?;
                }
            }
            self.metrics.click_lag_seconds.set(0);
            Ok(())
        };
        self.process.workers.every(PAUSE, "add up clicks", rounds).await;
    }
}

impl Round<'_> {
    /// Says whether more may be waiting.
    async fn run(mut self) -> Result<bool, StoreError> {
        let Instance { db, metrics, process, .. } = self.instance;
        let is_resumed = !self.ledger.plan.is_empty();
        let parcels = if is_resumed { self.resume().await? } else { self.plan().await? };
        if parcels.is_empty() && !is_resumed {
            return Ok(false);
        }
        let oldest = parcels.iter().map(|(parcel, _)| parcel.due).min().unwrap_or(Timestamp::MAX);
        metrics.click_lag_seconds.set(process.earliest_now().since(oldest).as_secs().cast_signed());

        let pieces = parcels
            .iter()
            .flat_map(|(parcel, taken)| parcel.items.iter().map(move |piece| (piece, *taken)));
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
            all(parcels.iter().map(|(parcel, _)| self.inbox.remove(parcel))).await?;
        }
        Ok(is_resumed || parcels.len() >= ROUND_PIECES as usize)
    }

    async fn plan(&mut self) -> Result<Vec<(Parcel<Piece>, usize)>, StoreError> {
        let db = &self.instance.db;
        // All are due, even those from a control plane whose clock is ahead.
        let parcels = self.inbox.due(Timestamp::MAX, ROUND_PIECES).await?;
        let receipts = parcels.iter().map(async |parcel| match parcel.items.first() {
            Some(piece) => Receipt::taken(db, &piece.id).await,
            None => Ok(0),
        });
        let mut taken = all(receipts).await?;
        let mut in_this_round = BTreeMap::new();
        for (parcel, taken) in parcels.iter().zip(&mut taken) {
            for piece in &parcel.items {
                let so_far = in_this_round.entry(&piece.id).or_insert(*taken);
                *taken = *so_far;
                *so_far = piece.tallies.len().max(*so_far);
            }
        }
        self.ledger.round += 1;
        self.ledger.plan = parcels.iter().map(Parcel::label).zip(taken.iter().copied()).collect();
        if parcels.is_empty() || !self.ledger.save(db).await? {
            return Ok(Vec::new());
        }
        Ok(parcels.into_iter().zip(taken).collect())
    }

    /// A parcel is missing only if the round is done, or its region was lost with it.
    async fn resume(&self) -> Result<Vec<(Parcel<Piece>, usize)>, StoreError> {
        let parcels = all(self.ledger.plan.iter().map(|(label, _)| self.inbox.get(label))).await?;
        Ok(parcels
            .into_iter()
            .zip(&self.ledger.plan)
            .filter_map(|(parcel, (_, taken))| Some((parcel?, *taken)))
            .collect())
    }

    /// Writes the rows of the links, and then those of their owners, domains and tags. Returns the
    /// count of pages of events, which is the same however often the round is run.
    async fn add(&self, links: Vec<((Counted, Day), Figures)>) -> Result<u64, StoreError> {
        let Instance { settings, metrics, .. } = self.instance;
        let (mut groups, mut rollups, mut pages) = (BTreeMap::<_, Figures>::new(), Vec::new(), 0);
        for links in links.chunks(PAGE_EVENTS) {
            let mut events = Vec::new();
            let added = all(links
                .iter()
                .map(|((link, day), figures)| self.add_to_link(link, *day, figures)))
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
            if !settings.click_event_retention.is_zero() {
                self.instance
                    .file_page(
                        Lane(self.region, Series::Clicks),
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
            rollups.extend(all(writes).await?.into_iter().filter_map(|added| added.rollup));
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
            .instance
            .held_or_salvaged(&key_of(&link.0))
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
        let place = Place::new(scope, day, self.region);
        let (totals, has_hours) =
            match self.instance.add_once(&place, self.ledger.round, figures).await {
                // Its own stats say that they cannot be had, and all others go on.
                Err(StoreError::BadRow(_)) => Default::default(),
                added => added?,
            };
        Ok(Added {
            record: None,
            totals,
            rollup: has_hours.then(|| (self.instance.rolls_up_at(day), place)),
        })
    }

    fn event(&self, record: &Record, day: Day, counts: &Counts) -> Event {
        let clicks = counts.of(&CLICKS);
        let bots = counts.of(&BOTS);
        Event {
            id: format!("{}.{}.{day}.{}", record.id, self.region.0, clicks.saturating_add(bots)),
            at: self.instance.process.now(),
            totals: Some(Totals { day: day.to_string(), region: self.region, clicks, bots }),
            ..Event::of_link(CLICKED, &Actor::internal("clicks"), record)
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
