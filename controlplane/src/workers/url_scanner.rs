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
use atalho_replication::{Regions, Worker};
use atalho_store::{Db, Process, Queue, StoreError, TICK};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::LinkRepo;
use crate::services::Services;
use crate::services::links::{Action, ChangeRequest, LinkEditor};
use crate::services::shared::{DomainResolver, Writes};
use crate::settings::Scanner;

const REASON_BYTES_MAX: usize = 1000;
const RETRY_MAX: Duration = Duration::from_secs(10 * 60);
/// This bounds the queue while the service is away.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const BATCHES_PER_READ: u32 = 16;

type Failure = Box<dyn Error + Send + Sync>;

/// A link's `short_id`, and since when it has waited. What is scanned is its target at the time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScanTask(String, Timestamp);

impl ScanTask {
    pub(crate) fn new(record: &Record, now: Timestamp) -> Self {
        Self(short_id(&record.link.key), now)
    }

    /// Retries have a queue of their own, so that no new target waits behind them.
    pub(crate) fn queue(db: &Db, region: RegionId, retries: bool) -> Queue<Self> {
        Queue::new(db, format_args!("{}/{}", if retries { "rescans" } else { "scans" }, region.0))
    }
}

/// Scans new targets, and queues those that fail for [`UrlRescanner`].
pub(crate) struct UrlScanner {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    metrics: Arc<Metrics>,
    link_repo: Arc<LinkRepo>,
    writes: Arc<Writes>,
    resolver: Arc<DomainResolver>,
    link_editor: Arc<LinkEditor>,
    scanner: Scanner,
    retries: Queue<ScanTask>,
}

impl UrlScanner {
    pub(crate) fn new(handles: &Handles, services: &Services, scanner: Scanner) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            metrics: handles.metrics.clone(),
            link_repo: handles.link_repo.clone(),
            writes: services.shared.writes.clone(),
            resolver: services.shared.resolver.clone(),
            link_editor: services.link_editor.clone(),
            scanner,
            retries: ScanTask::queue(
                &handles.replication.db,
                handles.replication.regions.here,
                true,
            ),
        })
    }
}

impl Worker for UrlScanner {
    const NAME: &str = "scan targets";

    fn pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.scan_all(false).await
    }
}

impl UrlScanner {
    async fn scan_all(self: &Arc<Self>, retries: bool) -> Result<(), StoreError> {
        for region in self.regions.owned() {
            let queue =
                ScanTask::queue(&self.db, region, retries).replicated(region != self.regions.here);
            while self.writes.may_run_maintenance() && self.scan_some(&queue).await? {}
        }
        Ok(())
    }

    /// Says whether there were any. An error means that the service answered for none.
    async fn scan_some(self: &Arc<Self>, queue: &Queue<ScanTask>) -> Result<bool, StoreError> {
        let (process, metrics) = (&self.process, &self.metrics);
        let batches = queue.due(process.now(), BATCHES_PER_READ).await?;
        let scan_tasks = Vec::from_iter(batches.iter().flat_map(|batch| batch.items.clone()));
        let scan = async |index: usize| (index, self.scan(&scan_tasks[index]).await);
        let scans = Vec::from_iter((0..scan_tasks.len()).map(scan));
        let (order, outcomes): (Vec<usize>, Vec<_>) =
            stream::iter(scans).buffer_unordered(self.scanner.concurrency.get()).unzip().await;

        let mut again = Vec::new();
        let now = process.earliest_now();
        for (scan_task, outcome) in
            order.into_iter().map(|index| scan_tasks[index].clone()).zip(&outcomes)
        {
            metrics
                .scans
                .get_or_create(&[("outcome", *outcome.as_ref().unwrap_or(&"failed"))])
                .inc();
            match now.since(scan_task.1) {
                _ if outcome.is_ok() => {}
                waited if waited > GIVEN_UP_AFTER => metrics.overflow("scan_retries"),
                waited => again.push((now + (waited / 4).clamp(TICK, RETRY_MAX), scan_task)),
            }
        }
        self.retries.push(again).await?;
        for batch in &batches {
            queue.remove(batch).await?;
        }
        match outcomes.first().filter(|_| outcomes.iter().all(Result::is_err)) {
            Some(Err(failure)) => Err(StoreError::Unavailable(format!(
                "{}; they stay in the queue",
                deepest_cause(&**failure)
            ))),
            _ => Ok(!batches.is_empty()),
        }
    }

    async fn scan(self: &Arc<Self>, scan_task: &ScanTask) -> Result<&'static str, Failure> {
        let held = self
            .link_repo
            .get_or_salvage(&key_of(&scan_task.0))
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
            let question = serde_json::json!({"url": url, "short_url": self.resolver.short_url(key), "link_id": record.id, "owner": record.owner});
            let mut request =
                self.scanner.endpoint.request(reqwest::Method::POST, &[]).json(&question);
            if let Some(token) = &self.scanner.token {
                request = request.bearer_auth(token);
            }
            let (_, answer) = Endpoint::send(request).await.map_err(|refusal| refusal.cause)?;
            verdict = serde_json::from_str(&answer)
                .map_err(|_| r#"the scanner's answer has no "verdict" of "allow" or "block""#)?;
        }
        let Verdict::Block { reason } = verdict else { return Ok("allowed") };

        let reason =
            reason.map(|text| text[..text.floor_char_boundary(REASON_BYTES_MAX)].to_owned());
        let change = ChangeRequest { key: key.clone(), if_match: None, reason };
        // Whatever the owner has done to it since, this link has led there.
        let scanner = Caller::internal("scanner", Role::Moderator);
        let action = Action::BlockIfId(record.id.clone());
        self.writes
            .run(self, 1, async move |worker| {
                worker.link_editor.change(&scanner, &change, &action).await
            })
            .await?;
        Ok("blocked")
    }
}

/// Takes the targets whose scan has failed, so that no new one waits behind them.
pub(crate) struct UrlRescanner(pub(crate) Arc<UrlScanner>);

impl Worker for UrlRescanner {
    const NAME: &str = "rescan targets";

    fn pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.0.scan_all(true).await
    }
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
enum Verdict {
    Allow,
    Block { reason: Option<String> },
}
