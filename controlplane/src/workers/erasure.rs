//! Searches the log and the imports' journals for the traces of erased links.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{Caller, Role, key_of};
use atalho_replication::{Regions, Worker};
use atalho_store::{Db, MessageBatch, StoreError, TICK};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::audit::LinkHistory;
use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::LinkRepo;
use crate::repo::index::LinkIndex;
use crate::services::Services;
use crate::services::erasure::{Erasure, Erasures, Redaction};
use crate::services::links::{Action, ChangeRequest, LinkEditor};
use crate::services::shared::Writes;

/// Erasures that one search of the store looks for.
const BATCHES_MAX: u32 = 10_000;
/// The worker rests this many times as long as a search took, so that a large store is not kept busy.
const REST_FACTOR: u32 = 50;
const REST_MAX: Duration = Duration::from_secs(4 * 60 * 60);

/// Searches the store for each erasure twice: at once, and when no older row can come any more.
pub(crate) struct ErasureWorker {
    db: Db,
    regions: Arc<Regions>,
    metrics: Arc<Metrics>,
    index: Arc<LinkIndex>,
    link_repo: Arc<LinkRepo>,
    history: Arc<LinkHistory>,
    writes: Arc<Writes>,
    erasures: Arc<Erasures>,
    link_editor: Arc<LinkEditor>,
    /// By the id of the link.
    searched_at: tokio::sync::Mutex<BTreeMap<String, Instant>>,
    /// What the last round has earned, if it searched.
    rest: Mutex<Option<Duration>>,
}

impl ErasureWorker {
    pub(crate) fn new(handles: &Handles, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            regions: handles.replication.regions.clone(),
            metrics: handles.metrics.clone(),
            index: handles.index.clone(),
            link_repo: handles.link_repo.clone(),
            history: handles.history.clone(),
            writes: services.shared.writes.clone(),
            erasures: services.erasures.clone(),
            link_editor: services.link_editor.clone(),
            searched_at: Default::default(),
            rest: Mutex::default(),
        })
    }
}

impl Worker for ErasureWorker {
    const NAME: &str = "erase the traces of links";

    fn pause(&self) -> Duration {
        self.rest.lock().take().unwrap_or(2 * TICK)
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        if !self.writes.may_run_maintenance() {
            return Ok(());
        }
        let began = Instant::now();
        let outcome = self.search_if_due(&mut *self.searched_at.lock().await).await;
        // After a failure too, which may have come at the end of the work.
        if !matches!(outcome, Ok(false)) {
            *self.rest.lock() = Some((began.elapsed() * REST_FACTOR).clamp(2 * TICK, REST_MAX));
        }
        outcome.map(drop)
    }
}

impl ErasureWorker {
    /// Says whether it was.
    async fn search_if_due(
        self: &Arc<Self>,
        searched_at: &mut BTreeMap<String, Instant>,
    ) -> Result<bool, StoreError> {
        let mut batches = Vec::new();
        let ours = Erasure::queue(&self.db, self.regions.here);
        for region in self.regions.owned() {
            let queue = Erasure::queue(&self.db, region).replicated(region != self.regions.here);
            batches.extend(queue.due(Timestamp::MAX, BATCHES_MAX).await?);
        }
        let erasures = || batches.iter().flat_map(|batch| &batch.items);
        self.metrics.pending_erasures.set(links_in(&batches));
        let heard = self.regions.ours().heard_from_all();
        let is_settled = |batch: &&MessageBatch<Erasure>| {
            let has_waited = |erasure: &Erasure| {
                searched_at
                    .get(&erasure.link_id)
                    .is_some_and(|at| at.elapsed() >= self.erasures.settling_time())
            };
            heard.is_none_or(|heard| heard.at > batch.due) && batch.items.iter().all(has_waited)
        };
        let (settled, waiting): (Vec<_>, Vec<_>) = batches.iter().partition(is_settled);
        let new = Vec::from_iter(
            erasures().filter(|erasure| !searched_at.contains_key(&erasure.link_id)),
        );
        if settled.is_empty() && new.is_empty() {
            return Ok(false);
        }
        for erasure in &new {
            self.erasures.erase_traces(erasure).await?;
        }
        for erasure in Vec::from_iter(erasures()) {
            self.erase_again_if_undone(erasure).await?;
        }
        let ending = Vec::from_iter(settled.iter().flat_map(|batch| &batch.items));
        let of_settled = Redaction::of(ending.iter().copied().cloned());
        self.erasures.redact_store(&Redaction::of(erasures().cloned()), &of_settled).await?;
        for erasure in &ending {
            self.history.erase(&erasure.link_id).await?;
            self.index.settle(&erasure.link_id).await?;
            self.link_repo.update_rows_of_gone_regions(&key_of(&erasure.short_id)).await?;
        }
        if !settled.is_empty() {
            self.db.store.overwrite_deleted().await?;
            self.erasures.erase_clicks(&ending).await?;
        }
        for batch in settled {
            ours.remove(batch).await?;
            batch.items.iter().for_each(|erasure| _ = searched_at.remove(&erasure.link_id));
        }
        self.metrics.pending_erasures.set(links_in(waiting));
        searched_at
            .extend(new.into_iter().map(|erasure| (erasure.link_id.clone(), Instant::now())));
        Ok(true)
    }

    /// A block that another region made at the same moment wins whole, target and all.
    async fn erase_again_if_undone(self: &Arc<Self>, erasure: &Erasure) -> Result<(), StoreError> {
        let key = key_of(&erasure.short_id);
        let held = self.link_repo.get_or_salvage(&key).await?.record;
        let Some(back) =
            held.filter(|held| held.id == erasure.link_id && !held.link.behaviour.tombstone)
        else {
            return Ok(());
        };
        let change = ChangeRequest { key, if_match: Some(back.etag()), reason: None };
        let caller = Caller::internal("replication", Role::Admin);
        let erased = self.writes.run(self, 1, async move |worker| {
            worker.link_editor.change(&caller, &change, &Action::Erase).await
        });
        erased.await.map(drop).map_err(|error| StoreError::Unavailable(error.to_string()))
    }
}

fn links_in<'a>(batches: impl IntoIterator<Item = &'a MessageBatch<Erasure>>) -> i64 {
    let erasures = batches.into_iter().flat_map(|batch| &batch.items);
    BTreeSet::from_iter(erasures.map(|erasure| &erasure.link_id))
        .len()
        .try_into()
        .unwrap_or(i64::MAX)
}
