//! The counts in the store: a row for each scope, day and region, which only that region writes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{DomainId, RegionId, TimeError, Timestamp};
use atalho_model::{Record, short_id};
use atalho_replication::{Regions, Replication};
use atalho_store::{
    Db, Kind, Process, Queue, REQUEST_ID, Range, StoreError, Stored, Table, try_join_bounded,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::counts::{Breakdown, Counts};
use crate::settings::Settings;

pub(crate) const TOP_LINKS_MAX: usize = 100;

/// One link, told from those that had its key before: its `short_id` and its generation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Counted(pub(crate) String, pub(crate) u32);

impl Counted {
    pub(crate) fn of(record: &Record) -> Self {
        Self(short_id(&record.link.key), record.link.version.generation)
    }

    /// Its name among top links.
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.1, self.0)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let (generation, short_id) = name.split_once('/')?;
        Some(Self(short_id.into(), generation.parse().ok()?))
    }

    pub(crate) fn scope(&self) -> String {
        json!(["link", self.0, self.1]).to_string()
    }
}

/// Some of the links of one owner, or of everyone.
#[derive(Clone, Copy)]
pub(crate) enum Facet<'a> {
    All,
    Domain(DomainId),
    Tag(&'a str),
}

impl Facet<'_> {
    pub(crate) fn scope(self, owner: Option<&str>) -> String {
        match self {
            Self::All => json!(["all", owner]),
            Self::Domain(DomainId(id)) => json!(["domain", owner, id]),
            Self::Tag(tag) => json!(["tag", owner, tag]),
        }
        .to_string()
    }
}

/// A day in UTC, counted from 1970. It is written as a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Day(u32);

impl Day {
    pub(crate) fn of(time: Timestamp) -> Self {
        Self(time.hour() / 24)
    }

    /// The start of one of its hours, or with 24 its end.
    pub(crate) fn at(self, hour: u32) -> Timestamp {
        Timestamp::from_hour(self.0 * 24 + hour.min(24))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.10}", self.at(0).to_string())
    }
}

impl FromStr for Day {
    type Err = TimeError;

    fn from_str(date: &str) -> Result<Self, TimeError> {
        format!("{date}T00:00:00Z").parse().map(Self::of)
    }
}

/// What one row has, or what a round adds to it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub(crate) hours: BTreeMap<u32, Counts>,
    /// The day's clicks of the scope's highest links.
    #[serde(default, skip_serializing_if = "Breakdown::is_empty")]
    pub(crate) top: Breakdown,
}

impl Figures {
    pub(crate) fn add(&mut self, other: &Self) {
        for (&hour, counts) in &other.hours {
            self.hours.entry(hour).or_default().add(counts);
        }
        self.top.raise_all(&other.top);
    }

    pub(super) fn whole_day(&self) -> Counts {
        let mut day = Counts::default();
        self.hours.values().for_each(|counts| day.add(counts));
        day
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DayRow {
    scope: String,
    /// The date, a slash, and the region's number.
    pub(crate) day: String,
    request_id: String,
    /// The last round of the region's ledger that is in it.
    round: u64,
    /// Then all is in its first hour.
    pub(crate) rolled_up: bool,
    pub(crate) figures: Figures,
}

impl Stored for DayRow {
    const TABLE: &'static Table = &Table {
        name: "clicks",
        conditional: true,
        partition: "scope",
        sort: "day",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("round", Kind::Integer),
            ("rolled_up", Kind::Boolean),
            ("figures", Kind::Json),
        ],
    };
}

/// A row's two keys.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DayKey(String, String);

impl DayKey {
    pub(crate) fn new(scope: String, day: Day, region: RegionId) -> Self {
        Self(scope, format!("{day}/{}", region.0))
    }

    /// Those whose hours wait to be rolled up.
    pub(crate) fn queue(db: &Db, region: RegionId) -> Queue<Self> {
        Queue::new(db, format_args!("rollups/{}", region.0))
    }
}

impl DayRow {
    pub(crate) fn date(&self) -> Option<Day> {
        self.day.get(..10)?.parse().ok()
    }

    /// Rewrites a row, unless `change` says that it need not be. Returns what the row then holds.
    async fn update(
        db: &Db,
        DayKey(scope, day): &DayKey,
        mut change: impl FnMut(&mut Self) -> bool,
    ) -> Result<Self, StoreError> {
        loop {
            let held = db.get::<Self>(scope, day).await?;
            let expected = held.as_ref().map(|row| row.request_id.clone());
            let mut row = held.unwrap_or_else(|| Self {
                scope: scope.clone(),
                day: day.clone(),
                request_id: String::new(),
                round: 0,
                rolled_up: false,
                figures: Figures::default(),
            });
            if !change(&mut row) {
                return Ok(row);
            }
            if row.rolled_up {
                row.figures.hours = [(0, row.figures.whole_day())].into();
            }
            row.figures.hours.values_mut().for_each(Counts::trim);
            row.figures.top.trim(TOP_LINKS_MAX);
            row.request_id = db.process.request_id();
            if db.compare_and_set(&row, expected.as_deref()).await? {
                return Ok(row);
            }
        }
    }
}

/// Adds to the days' rows, rolls their hours up, and erases them.
pub(crate) struct ClickCounts {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    hourly_retention: Duration,
}

impl ClickCounts {
    pub(crate) fn new(replication: &Replication, settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            regions: replication.regions.clone(),
            hourly_retention: settings.hourly_retention,
        })
    }

    pub(crate) fn rolls_up_at(&self, day: Day) -> Timestamp {
        day.at(24) + self.hourly_retention
    }

    /// Adds a round's figures to a row, unless it has them. Returns the row's counts, and whether
    /// this round may have given it the second hour that is worth rolling up.
    pub(crate) async fn add_once(
        &self,
        key: &DayKey,
        round: u64,
        added: &Figures,
    ) -> Result<(Counts, bool), StoreError> {
        let mut hours_before = 0;
        let change = |row: &mut DayRow| {
            let lacks = row.round < round;
            if lacks {
                hours_before = row.figures.hours.len();
                row.figures.add(added);
                for (hour, added) in &added.hours {
                    row.figures.hours.entry(*hour).or_default().make_room_for(added);
                }
                row.round = round;
                row.rolled_up |= row
                    .date()
                    .is_some_and(|day| self.rolls_up_at(day) <= self.process.earliest_now());
            }
            lacks
        };
        let figures = DayRow::update(&self.db, key, change).await?.figures;
        Ok((figures.whole_day(), hours_before < 2 && figures.hours.len() >= 2))
    }

    /// Forgets a link's own rows. What it added to its owner's and its tags' stays.
    pub(crate) async fn erase_clicks(&self, record: &Record) -> Result<(), StoreError> {
        self.erase_scope(Counted::of(record).scope()).await
    }

    /// Forgets the rows that name a tag, of one owner or of everyone.
    pub(crate) async fn erase_clicks_of_tag(
        &self,
        owner: Option<&str>,
        tag: &str,
    ) -> Result<(), StoreError> {
        self.erase_scope(Facet::Tag(tag).scope(owner)).await
    }

    async fn erase_scope(&self, scope: String) -> Result<(), StoreError> {
        let range = Range { limit: 64, ..Range::all(&scope) };
        while let rows @ [_, ..] = &*self.db.store.range(DayRow::TABLE, range.clone()).await? {
            try_join_bounded(
                rows.iter()
                    .map(|row| self.db.delete::<DayRow>(&scope, DayRow::TABLE.key_of(row).1)),
            )
            .await?;
        }
        Ok(())
    }

    /// Says whether any were due.
    pub(crate) async fn roll_up_some(&self, region: RegionId) -> Result<bool, StoreError> {
        let queue = DayKey::queue(&self.db, region).replicated(region != self.regions.here);
        let Some(batch) = queue.due(self.process.earliest_now(), 1).await?.pop() else {
            return Ok(false);
        };
        let roll = |row: &mut DayRow| row.round > 0 && !std::mem::replace(&mut row.rolled_up, true);
        let roll_up = async |key| match DayRow::update(&self.db, key, roll).await {
            Err(StoreError::BadRow(_)) => Ok(()),
            row => row.map(drop),
        };
        try_join_bounded(batch.items.iter().map(roll_up)).await?;
        queue.remove(&batch).await.map(|()| true)
    }
}
