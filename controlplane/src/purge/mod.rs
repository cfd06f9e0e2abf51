//! Telling edges to drop the redirects that a change has made wrong.
//!
//! The log is the durable queue: each edge has a purger that follows it, and a row that says how far
//! every purge is done. So an edge that is down delays no other, and catches up.

mod backlog;
pub(crate) mod changes;

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::v1;
use atalho_replication::Replication;
use atalho_snapshot::Cursor;
use atalho_store::{
    Db, HexKey, Kind, Process, REQUEST_ID, Range, StoreError, Stored, Table, Writes,
};
pub(crate) use backlog::{Backlog, Urgency};
use serde::{Deserialize, Serialize};

/// A purger writes its row at least this often. One that is silent for long has been unconfigured.
pub(crate) const REPORT_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PurgeRow {
    pub(crate) cluster: HexKey,
    /// The region, a space, and the edge.
    pub(crate) edge: String,
    pub(crate) request_id: String,
    pub(crate) written_at: Timestamp,
    /// Every change up to here has been purged, repeats and all.
    pub(crate) cursor: Cursor,
    pub(crate) backlog: u64,
    pub(crate) failure: Option<String>,
}

impl Stored for PurgeRow {
    const TABLE: &'static Table = &Table {
        name: "purges",
        writes: Writes::ConditionalInEveryRegion,
        partition: "cluster",
        sort: "edge",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("written_at", Kind::Integer),
            ("cursor", Kind::Json),
            ("backlog", Kind::Integer),
            ("failure", Kind::Text),
        ],
    };

    /// From an empty cursor, everything is purged.
    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"cursor": Cursor::default()})
    }
}

/// Reads the purgers' rows, for the cluster's status.
pub(crate) struct EdgeStates {
    db: Db,
    process: Arc<Process>,
}

impl EdgeStates {
    pub(crate) fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self { db: replication.db.clone(), process: replication.process.clone() })
    }

    pub(crate) async fn statuses(&self) -> Result<Vec<v1::EdgeStatus>, StoreError> {
        let rows = self.db.range::<PurgeRow>(Range::all(self.db.cluster)).await?;
        let now = self.process.now();
        let status = |PurgeRow { edge, written_at, backlog, failure, .. }| {
            let (region, name) = edge.split_once(' ')?;
            let age = now.since(written_at);
            let heard_seconds = age.as_secs_f64();
            (age < 20 * REPORT_EVERY).then(|| v1::EdgeStatus {
                name: name.into(),
                region: region.into(),
                backlog,
                failure,
                heard_seconds,
            })
        };
        Ok(rows.into_iter().filter_map(status).collect())
    }
}
