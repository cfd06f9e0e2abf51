//! Taking every trace of an erased link out of the store.
//!
//! What can be found by the link's id or key goes at once: its history's targets, its clicks, its
//! places in lists. The log and the imports' journals must be searched, which a worker does. Until it
//! has, the erasure is in a queue, and a backup leaves out what the worker will.

mod earlier;
mod redaction;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_model::{Caller, ERASED, EntryRow, Event, Record, Role, key_of, short_id};
use atalho_store::{Db, Parcel, Queue, Segment, StoreError, TICK};
pub(crate) use redaction::Redaction;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::instance::Instance;
use crate::links::import::JournalRow;
use crate::links::{Action, Wanted};
use crate::log::rewrite_entry;
use crate::service::{Service, WRITE_DEADLINE};

const CHORE: &str = "erase the traces of links";
/// Erasures that one search of the store looks for.
const PARCELS_MAX: u32 = 10_000;
/// With several regions, rows from before an erasure may still come for this long.
const REPLICATION_MAX: Duration = Duration::from_secs(60 * 60);
/// The worker rests this many times as long as a search took, so that a large store is not kept busy.
const REST_FACTOR: u32 = 50;
const REST_MAX: Duration = Duration::from_secs(4 * 60 * 60);

#[derive(Clone, Serialize, Deserialize)]
struct Erasure {
    short_id: String,
    link_id: String,
    generation: u32,
    /// The last change to the link, which is the erasure or later.
    changed_at: Timestamp,
}

impl Erasure {
    fn queue(db: &Db, region: RegionId) -> Queue<Self> {
        Queue::new(db, format_args!("erasures/{}", region.0))
    }
}

fn links_in<'a>(parcels: impl IntoIterator<Item = &'a Parcel<Erasure>>) -> i64 {
    let erasures = parcels.into_iter().flat_map(|parcel| &parcel.items);
    BTreeSet::from_iter(erasures.map(|erasure| &erasure.link_id))
        .len()
        .try_into()
        .unwrap_or(i64::MAX)
}

impl Instance {
    /// Erases what needs no search, and queues the rest. It is safe to repeat.
    pub(crate) async fn begin_erasure(&self, record: &Record) -> Result<(), StoreError> {
        let version = record.link.version;
        let erasure = Erasure {
            short_id: short_id(&record.link.key),
            link_id: record.id.clone(),
            generation: version.generation,
            changed_at: version.changed_at(),
        };
        self.queue_erasure(erasure).await
    }

    /// Every region does this, since each has the rows that it wrote before the others do.
    pub(crate) async fn follow_erasures(&self, events: &[Event]) -> Result<(), StoreError> {
        for event in events.iter().filter(|event| event.kind == ERASED) {
            let held = self.held_or_salvaged(&key_of(&event.subject)).await?.record;
            let (Some(link_id), Some(held)) = (event.link_id.clone(), held) else { continue };
            // Its slug may have a new link by now.
            let generation =
                held.link.version.generation.saturating_sub((held.id != link_id).into());
            self.queue_erasure(Erasure {
                short_id: event.subject.clone(),
                link_id,
                generation,
                changed_at: event.at,
            })
            .await?;
        }
        Ok(())
    }

    async fn queue_erasure(&self, erasure: Erasure) -> Result<(), StoreError> {
        Erasure::queue(&self.db, self.regions.here)
            .push(vec![(Timestamp::ZERO, erasure.clone())])
            .await?;
        self.erase_traces(&erasure).await
    }

    async fn erase_traces(&self, erasure: &Erasure) -> Result<(), StoreError> {
        self.erase_history(&erasure.link_id).await?;
        let held = self.held_or_salvaged(&key_of(&erasure.short_id)).await?.record;
        let Some(tombstone) = held.filter(|held| held.id == erasure.link_id) else { return Ok(()) };
        self.erase_clicks(&tombstone).await?;
        for (owner, tag) in self.index.erase(&tombstone).await? {
            self.erase_clicks_of_tag(owner.as_deref(), &tag).await?;
        }
        Ok(())
    }

    /// How long until every write from before now is in our store, if the regions are in touch.
    fn settling_time(&self) -> Duration {
        let is_alone = self.regions.ours().heard_from_all().is_none();
        if is_alone { WRITE_DEADLINE + 2 * TICK } else { REPLICATION_MAX }
    }

    async fn redact_store(&self, redaction: &Redaction) -> Result<(), StoreError> {
        let (db, whole) = (&self.db, Segment { index: 0, count: 1 });
        db.for_each_page(whole, |entries: Vec<EntryRow>| async {
            for mut entry in entries {
                if redaction.redact_entry(&mut entry) {
                    rewrite_entry(db, &entry).await?;
                }
            }
            Ok(())
        })
        .await?;
        db.for_each_page(whole, |rows: Vec<JournalRow>| async {
            for row in rows {
                if redaction.concerns_journal(&row) {
                    db.delete::<JournalRow>(&row.list, &row.entry).await?;
                }
            }
            Ok(())
        })
        .await
    }
}

impl Service {
    /// Searches the store for each erasure twice: at once, and when no older row can come any more.
    pub(crate) async fn erase_for_ever(self: Arc<Self>) {
        let instance = &self.instance;
        let mut searched_at = BTreeMap::new();
        let workers = &instance.process.workers;
        loop {
            let began = Instant::now();
            let outcome = if self.may_work() {
                self.search_if_due(&mut searched_at).await
            } else {
                Ok(false)
            };
            // After a failure too, which may have come at the end of the work.
            let rest = (began.elapsed() * REST_FACTOR).clamp(2 * TICK, REST_MAX);
            let pause = match outcome {
                Ok(has_searched) => {
                    workers.succeeded(CHORE);
                    if has_searched { rest } else { 2 * TICK }
                }
                Err(error) => workers.failed(CHORE, &error, rest),
            };
            sleep(pause).await;
        }
    }

    /// Says whether it was.
    async fn search_if_due(
        self: &Arc<Self>,
        searched_at: &mut BTreeMap<String, Instant>,
    ) -> Result<bool, StoreError> {
        let instance = &self.instance;
        let mut parcels = Vec::new();
        let ours = Erasure::queue(&instance.db, instance.regions.here);
        for region in instance.regions.in_our_care() {
            let queue =
                Erasure::queue(&instance.db, region).replicated(region != instance.regions.here);
            parcels.extend(queue.due(Timestamp::MAX, PARCELS_MAX).await?);
        }
        let erasures = || parcels.iter().flat_map(|parcel| &parcel.items);
        instance.metrics.pending_erasures.set(links_in(&parcels));
        let heard = instance.regions.ours().heard_from_all();
        let is_settled = |parcel: &&Parcel<Erasure>| {
            let has_waited = |erasure: &Erasure| {
                searched_at
                    .get(&erasure.link_id)
                    .is_some_and(|at| at.elapsed() >= instance.settling_time())
            };
            heard.is_none_or(|heard| heard.at > parcel.due) && parcel.items.iter().all(has_waited)
        };
        let (settled, waiting): (Vec<_>, Vec<_>) = parcels.iter().partition(is_settled);
        let new = Vec::from_iter(
            erasures().filter(|erasure| !searched_at.contains_key(&erasure.link_id)),
        );
        if settled.is_empty() && new.is_empty() {
            return Ok(false);
        }
        for erasure in &new {
            instance.erase_traces(erasure).await?;
        }
        for erasure in Vec::from_iter(erasures()) {
            self.erase_again_if_undone(erasure).await?;
        }
        instance.redact_store(&Redaction::of(erasures().cloned())).await?;
        for erasure in Vec::from_iter(settled.iter().flat_map(|parcel| &parcel.items)) {
            instance.erase_history(&erasure.link_id).await?;
            instance.index.settle(&erasure.link_id).await?;
        }
        if !settled.is_empty() {
            instance.db.store.overwrite_deleted().await?;
        }
        for parcel in settled {
            ours.remove(parcel).await?;
            parcel.items.iter().for_each(|erasure| _ = searched_at.remove(&erasure.link_id));
        }
        instance.metrics.pending_erasures.set(links_in(waiting));
        searched_at
            .extend(new.into_iter().map(|erasure| (erasure.link_id.clone(), Instant::now())));
        Ok(true)
    }

    /// A block that another region made at the same moment wins whole, target and all.
    async fn erase_again_if_undone(self: &Arc<Self>, erasure: &Erasure) -> Result<(), StoreError> {
        let key = key_of(&erasure.short_id);
        let held = self.instance.held_or_salvaged(&key).await?.record;
        let Some(back) =
            held.filter(|held| held.id == erasure.link_id && !held.link.behaviour.tombstone)
        else {
            return Ok(());
        };
        let wanted = Wanted { key, if_match: Some(back.etag()), reason: None };
        let caller = Caller::internal("replication", Role::Admin);
        let erased = self
            .write(1, async move |service| service.change(&caller, &wanted, &Action::Erase).await);
        erased.await.map(drop).map_err(|error| StoreError::Unavailable(error.to_string()))
    }
}
