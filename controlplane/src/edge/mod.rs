//! Telling edges to drop the redirects that a change has made wrong.
//!
//! The log is the durable queue: each edge has a purger that follows it, and a row that says how far
//! every purge is done. So an edge that is down delays no other, and catches up.

mod backlog;
mod changes;
mod purger;

use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::v1;
use atalho_snapshot::Cursor;
use atalho_store::{Kind, Numeral, REQUEST_ID, Range, StoreError, Stored, Table};
use serde::{Deserialize, Serialize};

use crate::instance::Instance;

/// A purger writes its row at least this often. One that is silent for long has been unconfigured.
const REPORT_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PurgeRow {
    cluster: Numeral,
    /// The region, a space, and the edge.
    edge: String,
    request_id: String,
    written_at: Timestamp,
    /// Every change up to here has been purged, repeats and all.
    cursor: Cursor,
    backlog: u64,
    failure: Option<String>,
}

impl Stored for PurgeRow {
    const TABLE: &'static Table = &Table {
        name: "purges",
        conditional: true,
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

    /// From no place at all, everything is purged.
    fn stand_ins() -> serde_json::Value {
        serde_json::json!({"cursor": Cursor::default()})
    }
}

impl Instance {
    pub(crate) async fn edge_statuses(&self) -> Result<Vec<v1::EdgeStatus>, StoreError> {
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
