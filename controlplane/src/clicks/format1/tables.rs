//! The rows of format 1.

use std::collections::BTreeMap;

use atalho_link::{RegionId, Timestamp};
use atalho_store::{BatchHandle, Db, Kind, PURGE_AT, Queue, REQUEST_ID, Stored, Table, Writes};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A link's `short_id` and generation, an hour, a kind of visit by its name, a country, a referrer and a count.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tally(
    pub(super) (String, u32),
    pub(super) u32,
    pub(super) String,
    pub(super) String,
    pub(super) String,
    pub(super) u64,
);

/// Part of a batch or of an edge's log, which waits to be added to the days' rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) id: String,
    pub(crate) tallies: Vec<Option<Tally>>,
    pub(crate) remembered_until: Timestamp,
}

/// How many tallies of a piece have been added.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) piece: String,
    pub(crate) claim: String,
    pub(crate) taken: usize,
    pub(crate) purge_at: u64,
}

/// A region's last round of adding pieces.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub(crate) round: u64,
    /// Its pieces, each with the count of tallies that were added before. Empty if the round was finished.
    pub(crate) plan: Vec<(BatchHandle, usize)>,
}

/// The counts of one link, or of some together, on one day in one region.
#[derive(Serialize, Deserialize)]
pub(crate) struct DayRow {
    /// A JSON array. For a link: `link`, its `short_id` and its generation.
    pub(crate) scope: String,
    /// The date, a slash, and the region's number.
    pub(crate) day: String,
    pub(crate) request_id: String,
    /// The last round that is in it.
    pub(crate) round: u64,
    pub(super) figures: Figures,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Figures {
    /// A day that is rolled up has all in its first.
    pub(super) hours: BTreeMap<u32, Counts>,
}

/// One hour's visits, divided in three ways that say nothing of each other.
#[derive(Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) visits: BTreeMap<String, u64>,
    /// Of clicks alone, less those that have none.
    #[serde(default)]
    pub(super) countries: BTreeMap<String, u64>,
    #[serde(default)]
    pub(super) referrers: BTreeMap<String, u64>,
}

impl Tally {
    /// The keys of the row to which `region` adds it.
    pub(crate) fn row(&self, region: RegionId) -> (String, String) {
        let ((short_id, generation), start) = (&self.0, Timestamp::from_hour(self.1).to_string());
        (json!(["link", short_id, generation]).to_string(), format!("{start:.10}/{}", region.0))
    }
}

impl Piece {
    pub(crate) fn queue(db: &Db, region: RegionId) -> Queue<Self> {
        Queue::new(db, format_args!("clicks/{}", region.0)).one_per_batch()
    }
}

/// The keys of the rows whose hours were to be rolled up.
pub(crate) fn rollup_queue(db: &Db, region: RegionId) -> Queue<(String, String)> {
    Queue::new(db, format_args!("rollups/{}", region.0))
}

impl Stored for Receipt {
    const TABLE: &'static Table = &Table {
        name: "click_receipts",
        writes: Writes::Plain,
        partition: "piece",
        sort: "claim",
        fields: &[("taken", Kind::Integer), (PURGE_AT, Kind::Integer)],
    };
}

impl Stored for Ledger {
    const TABLE: &'static Table = &Table {
        name: "click_ledgers",
        writes: Writes::ConditionalInEveryRegion,
        partition: "cluster",
        sort: "region_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("round", Kind::Integer),
            ("plan", Kind::Json),
            ("pages", Kind::Integer),
        ],
    };

    /// The round's pieces then go by their receipts.
    fn fallback_fields() -> serde_json::Value {
        json!({"plan": []})
    }
}

impl Stored for DayRow {
    const TABLE: &'static Table = &Table {
        name: "clicks",
        writes: Writes::ConditionalInEveryRegion,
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
