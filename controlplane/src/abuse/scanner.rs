//! Asks the operator's service about each new target, and blocks the links that it finds bad. Only
//! that service is ever called: no target is fetched from here.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_model::{Caller, Record, Role, key_of, short_id};
use atalho_outbound::Endpoint;
use atalho_protocol::deepest_cause;
use atalho_store::{Db, Queue, StoreError, TICK};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::links::{Action, Wanted};
use crate::service::Service;
use crate::settings::Scanner;

const REASON_BYTES_MAX: usize = 1000;
const RETRY_MAX: Duration = Duration::from_secs(10 * 60);
/// This bounds the queue while the service is away.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const PARCELS_PER_READ: u32 = 16;

type Failure = Box<dyn Error + Send + Sync>;

/// A link's `short_id`, and since when it has waited. What is scanned is its target at the time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Suspect(String, Timestamp);

impl Suspect {
    pub(crate) fn new(record: &Record, now: Timestamp) -> Self {
        Self(short_id(&record.link.key), now)
    }

    /// Retries have a queue of their own, so that no new target waits behind them.
    pub(crate) fn queue(db: &Db, region: RegionId, retries: bool) -> Queue<Self> {
        Queue::new(db, format_args!("{}/{}", if retries { "rescans" } else { "scans" }, region.0))
    }
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
enum Verdict {
    Allow,
    Block { reason: Option<String> },
}

impl Service {
    pub(crate) async fn scan_for_ever(self: Arc<Self>, scanner: Scanner) {
        let (instance, db) = (&self.instance, &self.instance.db);
        let ours = Suspect::queue(db, instance.regions.here, true);
        let round = async |retries: bool| {
            for region in instance.regions.in_our_care() {
                let queue =
                    Suspect::queue(db, region, retries).replicated(region != instance.regions.here);
                while self.may_work() && self.scan_some(&queue, &ours, &scanner).await? {}
            }
            Ok(())
        };
        tokio::join!(
            self.instance.process.workers.every(TICK, "scan targets", || round(false)),
            self.instance.process.workers.every(TICK, "rescan targets", || round(true))
        );
    }

    /// Says whether there were any. An error means that the service answered for none.
    async fn scan_some(
        self: &Arc<Self>,
        queue: &Queue<Suspect>,
        ours: &Queue<Suspect>,
        scanner: &Scanner,
    ) -> Result<bool, StoreError> {
        let (process, metrics) = (&self.instance.process, &self.instance.metrics);
        let parcels = queue.due(process.now(), PARCELS_PER_READ).await?;
        let suspects = Vec::from_iter(parcels.iter().flat_map(|parcel| parcel.items.clone()));
        let scan = async |index: usize| (index, self.scan(&suspects[index], scanner).await);
        let scans = Vec::from_iter((0..suspects.len()).map(scan));
        let (order, outcomes): (Vec<usize>, Vec<_>) =
            stream::iter(scans).buffer_unordered(scanner.concurrency.get()).unzip().await;

        let mut again = Vec::new();
        let now = process.earliest_now();
        for (suspect, outcome) in
            order.into_iter().map(|index| suspects[index].clone()).zip(&outcomes)
        {
            metrics
                .scans
                .get_or_create(&[("outcome", *outcome.as_ref().unwrap_or(&"failed"))])
                .inc();
            match now.since(suspect.1) {
                _ if outcome.is_ok() => {}
                waited if waited > GIVEN_UP_AFTER => metrics.overflow("scan_retries"),
                waited => again.push((now + (waited / 4).clamp(TICK, RETRY_MAX), suspect)),
            }
        }
        ours.push(again).await?;
        for parcel in &parcels {
            queue.remove(parcel).await?;
        }
        match outcomes.first().filter(|_| outcomes.iter().all(Result::is_err)) {
            Some(Err(failure)) => Err(StoreError::Unavailable(format!(
                "{}; they stay in the queue",
                deepest_cause(&**failure)
            ))),
            _ => Ok(!parcels.is_empty()),
        }
    }

    async fn scan(
        self: &Arc<Self>,
        suspect: &Suspect,
        scanner: &Scanner,
    ) -> Result<&'static str, Failure> {
        let held = self
            .instance
            .held_or_salvaged(&key_of(&suspect.0))
            .await?
            .record
            .filter(|record| !record.is_placeholder());
        // A deleted or blocked link is scanned too, since it may come back.
        let Some(record) = held.filter(|record| !record.link.behaviour.tombstone) else {
            return Ok("skipped");
        };
        let key = &record.link.key;
        let mut verdict = Verdict::Allow;
        let mut targets = BTreeSet::from_iter(record.link.targets()).into_iter();
        while let (Verdict::Allow, Some(url)) = (&verdict, targets.next()) {
            let question = serde_json::json!({"url": url, "short_url": self.short_url(key), "link_id": record.id, "owner": record.owner});
            let mut request = scanner.endpoint.request(reqwest::Method::POST, &[]).json(&question);
            if let Some(token) = &scanner.token {
                request = request.bearer_auth(token);
            }
            let (_, answer) = Endpoint::send(request).await.map_err(|refusal| refusal.cause)?;
            verdict = serde_json::from_str(&answer)
                .map_err(|_| r#"the scanner's answer has no "verdict" of "allow" or "block""#)?;
        }
        let Verdict::Block { reason } = verdict else { return Ok("allowed") };

        let reason =
            reason.map(|text| text[..text.floor_char_boundary(REASON_BYTES_MAX)].to_owned());
        let wanted = Wanted { key: key.clone(), if_match: None, reason };
        // Whatever the owner has done to it since, this link has led there.
        let scanner = Caller::internal("scanner", Role::Moderator);
        let action = Action::Condemn(record.id.clone());
        self.write(1, async move |service| service.change(&scanner, &wanted, &action).await)
            .await?;
        Ok("blocked")
    }
}
