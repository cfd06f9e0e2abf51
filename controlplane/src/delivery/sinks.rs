//! How far each sink has got, and whether it is failing.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::EventCursor;
use atalho_outbound::Sink;
use atalho_protocol::v1;
use atalho_replication::{Cluster, Replication};
use atalho_store::{
    Db, HexKey, Kind, Process, REQUEST_ID, Range, StoreError, Stored, Table, Writes,
};
use serde::{Deserialize, Serialize};

use super::failed::FailedEvents;
use crate::repo::policies::PolicyCache;
use crate::settings::Settings;

/// A sink's worker writes its row at least this often. One that is silent for long has been unconfigured.
pub(crate) const REPORT_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SinkRow {
    pub(crate) cluster: HexKey,
    /// The region, a space, and the sink.
    pub(crate) sink: String,
    pub(crate) request_id: String,
    pub(crate) written_at: Timestamp,
    /// Every event up to here has arrived.
    #[serde(rename = "bookmark")]
    pub(crate) cursor: EventCursor,
    /// The time of the oldest that is being sent.
    pub(crate) waiting_since: Option<Timestamp>,
    pub(crate) failure: Option<String>,
}

impl Stored for SinkRow {
    const TABLE: &'static Table = &Table {
        name: "sinks",
        writes: Writes::ConditionalInEveryRegion,
        partition: "cluster",
        sort: "sink",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("written_at", Kind::Integer),
            ("bookmark", Kind::Text),
            ("waiting_since", Kind::Integer),
            ("failure", Kind::Text),
        ],
    };

    /// Every event that is kept is then sent again.
    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"bookmark": EventCursor::START})
    }
}

/// Reads the sinks' rows, and tells which sinks are removed or disabled.
pub(crate) struct SinkStates {
    db: Db,
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    policies: Arc<PolicyCache>,
    failed_events: Arc<FailedEvents>,
    sinks: Vec<Arc<dyn Sink>>,
}

impl SinkStates {
    pub(crate) fn new(
        replication: &Replication,
        settings: &Settings,
        policies: &Arc<PolicyCache>,
        failed_events: &Arc<FailedEvents>,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            cluster: replication.cluster.clone(),
            policies: policies.clone(),
            failed_events: failed_events.clone(),
            sinks: settings.sinks.clone(),
        })
    }

    pub(crate) fn is_removed(&self, sink: &str) -> bool {
        sink.strip_prefix("webhook ").is_some_and(|id| self.policies.webhook(id).is_none())
    }

    /// Whether the sink of this row was in use before this cluster was copied from another.
    pub(crate) fn belongs_to_the_original(&self, row: &SinkRow) -> bool {
        self.cluster.fork.is_some_and(|fork| !row.request_id.is_empty() && row.written_at < fork.at)
    }

    pub(crate) async fn statuses(&self) -> Result<Vec<v1::SinkStatus>, StoreError> {
        let now = self.process.now();
        let mut statuses = Vec::new();
        for row in self.db.range::<SinkRow>(Range::all(self.db.cluster)).await? {
            let Some((region, name)) =
                row.sink.split_once(' ').filter(|(_, name)| !self.is_removed(name))
            else {
                continue;
            };
            let webhook = name.strip_prefix("webhook ").and_then(|id| self.policies.webhook(id));
            let is_configured = || self.sinks.iter().any(|sink| sink.name() == name);
            let stopped = match &webhook {
                Some(webhook) => webhook.why_disabled(self.cluster.fork_id()),
                None => (is_configured() && self.belongs_to_the_original(&row))
                    .then(|| "this cluster is a copy of the one that sends there".into()),
            };
            let age = now.since(row.written_at);
            if age >= 20 * REPORT_EVERY && stopped.is_none() {
                continue;
            }
            statuses.push(v1::SinkStatus {
                name: name.into(),
                region: region.into(),
                lag_seconds: row.waiting_since.map_or(0.0, |since| now.since(since).as_secs_f64()),
                failure: stopped
                    .map(|cause| format!("it is disabled, since {cause}"))
                    .or(row.failure),
                heard_seconds: age.as_secs_f64(),
                has_failed_events: match webhook {
                    Some(webhook) => {
                        !self.failed_events.page(&webhook.id, None, 1).await?.0.is_empty()
                    }
                    None => false,
                },
            });
        }
        Ok(statuses)
    }
}
