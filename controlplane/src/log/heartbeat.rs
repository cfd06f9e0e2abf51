//! A writer's heartbeat: its claim to be alive, and its report to the rest of its region.

use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_snapshot::{Cursor, WriterId};
use atalho_store::{Db, Kind, Numeral, REQUEST_ID, Range, Steady, StoreError, Stored, TICK, Table};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::listing::Listed;
use crate::health::Health;
use crate::instance::Instance;
use crate::leases::NodeReport;
use crate::region::{Mark, Roster};

/// A writer grants leases and runs jobs only for this long after it began a heartbeat. Others wait
/// as long after they saw it, so no two clocks are ever compared.
pub(crate) const ALIVE_FOR: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// The ids of the cluster and the region.
    list: String,
    writer_id: Numeral,
    pub(crate) request_id: String,
    pub(crate) written_at: Timestamp,
    /// It has stopped, or is taken for dead: its leases are over, and its next heartbeat fails.
    pub(crate) fenced: bool,
    /// Every intent before this entry has been carried through, and its outcome logged.
    pub(super) oldest_open: u64,
    /// Every write that it began before this is over.
    pub(crate) mark: Mark,
    /// What it has of the logs, and what every node with a lease from it has.
    pub(crate) head: Cursor,
    pub(crate) serving: Cursor,
    pub(crate) nodes: Vec<NodeReport>,
    clock: Option<Steady>,
    #[serde(default)]
    pub(crate) health: Health,
}

impl Stored for Heartbeat {
    const TABLE: &'static Table = &Table {
        name: "log_writers",
        conditional: true,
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
    fn stand_ins() -> serde_json::Value {
        serde_json::json!({"mark": Mark::default(), "head": Cursor::default(), "serving": Cursor::default(), "nodes": [], "clock": null, "health": {}})
    }
}

impl Heartbeat {
    /// One that promises nothing.
    pub(crate) fn blank(db: &Db, writer: WriterId) -> Self {
        Self {
            list: list_of(db, writer.region()),
            writer_id: Numeral(writer.0),
            request_id: db.process.request_id(),
            written_at: db.process.now(),
            fenced: false,
            oldest_open: 1,
            mark: Mark::default(),
            head: Cursor::default(),
            serving: Cursor::default(),
            nodes: Vec::new(),
            clock: Some(db.process.clock.read().steady),
            health: Health::default(),
        }
    }

    /// The time that a region had come to, by a writer that is alive or else by the last.
    pub(crate) fn steady_time(all: &[Self]) -> Option<Steady> {
        let latest = all.iter().max_by_key(|beat| (!beat.fenced, beat.writer()))?;
        Some(latest.clock.unwrap_or(latest.written_at.into()))
    }

    pub(crate) fn writer(&self) -> WriterId {
        WriterId(self.writer_id.0)
    }

    pub(crate) async fn all_of(db: &Db, region: RegionId) -> Result<Vec<Self>, StoreError> {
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
        Ok(db.swap(&fenced, expected.as_deref()).await?.then_some(fenced))
    }
}

fn list_of(db: &Db, region: RegionId) -> String {
    format!("{}/{}", db.cluster, region.0)
}

impl Instance {
    /// What we would report now.
    pub(crate) fn heartbeat(&self) -> Heartbeat {
        let (writer, mark, oldest_open) = self.writer.progress(self);
        let head = self.log.head();
        let serving = self.leases.serving(head.clone());
        let nodes = self.leases.reports();
        let health = self.health();
        Heartbeat {
            oldest_open,
            mark,
            head,
            serving,
            nodes,
            health,
            ..Heartbeat::blank(&self.db, writer)
        }
    }

    pub(crate) async fn keep_alive(&self) {
        tokio::time::sleep(TICK).await;
        self.process.workers.every(TICK, "write to the store", || self.beat(None)).await;
    }

    /// Stores a heartbeat, under a new writer if ours is over. One with `parting` nodes fences us
    /// for good.
    pub(crate) async fn beat(&self, parting: Option<Vec<NodeReport>>) -> Result<(), StoreError> {
        let mut stored = self.writer.last_heartbeat.lock().await;
        if stored.as_ref().is_some_and(|last| last.fenced) {
            return Err(StoreError::Unavailable("the control plane is stopping".into()));
        }
        loop {
            if self.writer.is_over() {
                if parting.is_some() {
                    return Ok(());
                }
                self.enlist().await?;
                *stored = None;
            }
            let until = Instant::now() + ALIVE_FOR;
            let mut heartbeat = self.heartbeat();
            if let Some(nodes) = parting.clone() {
                heartbeat.fenced = true;
                heartbeat.nodes = nodes;
            }
            let expected = stored.as_ref().map(|last| &*last.request_id);
            let writer = heartbeat.writer();
            if !self.db.swap(&heartbeat, expected).await? || !self.log.is_open(writer) {
                self.writer.end(writer);
                continue;
            }
            *stored = Some(heartbeat.clone());
            self.siblings.observe(writer, Some(heartbeat));
            if self.writer.alive_until().is_none() {
                // Writes that did not know of us have not waited for our nodes, so those must
                // get them before any lease.
                self.log.poll(self.regions.here).await?;
            }
            self.writer.live_until(until);
            self.metrics.leases.set(self.leases.count().try_into().unwrap_or(i64::MAX));
            return Ok(());
        }
    }

    async fn enlist(&self) -> Result<(), StoreError> {
        let here = self.regions.here;
        let now = self.process.now();
        let (address, feeds) = (self.address.clone(), self.settings.feeds);
        let (member, folder) =
            (Some(self.process.member), self.settings.data.display().to_string());
        let listed = Listed { address, feeds, member, folder, ..Listed::default() };
        let enlist = |roster: &mut Roster| {
            roster.relist(|listing| listing.enlist(here, now, listed.clone()))
        };
        self.writer.begin(self.regions.amend(enlist).await?);
        Ok(())
    }
}
