//! A writer's heartbeat: its claim to be alive, and its report to the rest of its region.

use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_snapshot::{Cursor, WriterId};
use atalho_store::{
    Db, HexKey, Kind, REQUEST_ID, Range, SteadyTime, StoreError, Stored, Table, Writes,
};
use serde::{Deserialize, Serialize};

use crate::health::Health;
use crate::leases::NodeReport;
use crate::region::Watermark;

/// A writer grants leases and runs jobs only for this long after it began a heartbeat. Others wait
/// as long after they saw it, so no two clocks are ever compared.
pub const ALIVE_FOR: Duration = Duration::from_secs(3);

/// A writer's row, which it replaces every second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The ids of the cluster and the region.
    pub(crate) list: String,
    pub(crate) writer_id: HexKey,
    /// It differs in each, which is how others see that there has been a new one.
    pub request_id: String,
    /// By its writer's clock.
    pub written_at: Timestamp,
    /// It has stopped, or is taken for dead: its leases are over, and its next heartbeat fails.
    pub fenced: bool,
    /// Every intent before this entry has been carried through, and its outcome logged.
    pub oldest_open: u64,
    /// Every write that it began before this is over.
    #[serde(rename = "mark")]
    pub(crate) watermark: Watermark,
    /// What it has of the logs, and what every node with a lease from it has.
    pub head: Cursor,
    pub(crate) serving: Cursor,
    /// The nodes that it feeds, or some of them if they are very many.
    pub nodes: Vec<NodeReport>,
    pub(crate) clock: Option<SteadyTime>,
    /// What is wrong with it.
    #[serde(default)]
    pub health: Health,
}

impl Stored for Heartbeat {
    const TABLE: &'static Table = &Table {
        name: "log_writers",
        writes: Writes::Conditional,
        partition: "list",
        sort: "writer_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("written_at", Kind::Integer),
            ("fenced", Kind::Boolean),
            ("oldest_open", Kind::Integer),
            ("mark", Kind::Json),
            ("head", Kind::Json),
            ("serving", Kind::Json),
            ("nodes", Kind::Json),
            ("clock", Kind::Json),
            ("health", Kind::Json),
        ],
    };

    /// As in one that promises nothing.
    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"mark": Watermark::default(), "head": Cursor::default(), "serving": Cursor::default(), "nodes": [], "clock": null, "health": {}})
    }
}

impl Heartbeat {
    /// One that promises nothing.
    pub fn blank(db: &Db, writer: WriterId) -> Self {
        Self {
            list: list_of(db, writer.region()),
            writer_id: HexKey(writer.0),
            request_id: db.process.request_id(),
            written_at: db.process.now(),
            fenced: false,
            oldest_open: 1,
            watermark: Watermark::default(),
            head: Cursor::default(),
            serving: Cursor::default(),
            nodes: Vec::new(),
            clock: Some(db.process.clock.read().steady),
            health: Health::default(),
        }
    }

    /// The time that a region had come to, by a writer that is alive or else by the last.
    pub(crate) fn steady_time(all: &[Self]) -> Option<SteadyTime> {
        let latest = all.iter().max_by_key(|beat| (!beat.fenced, beat.writer()))?;
        Some(latest.clock.unwrap_or(latest.written_at.into()))
    }

    /// Whose it is.
    pub fn writer(&self) -> WriterId {
        WriterId(self.writer_id.0)
    }

    /// The last of each writer of `region`, fenced or not, by rising id.
    pub async fn all_of(db: &Db, region: RegionId) -> Result<Vec<Self>, StoreError> {
        db.range(Range::all(list_of(db, region))).await
    }

    pub(super) async fn delete(db: &Db, writer: WriterId) -> Result<(), StoreError> {
        db.delete::<Self>(&list_of(db, writer.region()), &writer.to_string()).await
    }

    /// Fences a writer, unless it has made a heartbeat since `last`.
    pub(crate) async fn fence(
        db: &Db,
        writer: WriterId,
        last: Option<Self>,
    ) -> Result<Option<Self>, StoreError> {
        let expected = last.as_ref().map(|last| last.request_id.clone());
        let last = last.unwrap_or_else(|| Self::blank(db, writer));
        let fenced = Self { fenced: true, request_id: db.process.request_id(), ..last };
        Ok(db.compare_and_set(&fenced, expected.as_deref()).await?.then_some(fenced))
    }
}

fn list_of(db: &Db, region: RegionId) -> String {
    format!("{}/{}", db.cluster, region.0)
}
