//! The worker that takes the steps of links' lives as they fall due: warn, expire, tombstone, release.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_model::{
    Actor, ApiError, Code, Event, Intent, LifecycleStep, LifecycleTask, Lifetimes, Record, key_of,
};
use atalho_replication::{Regions, Worker, Writer};
use atalho_store::{Db, Process, Queue, StoreError, TICK};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep};

use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::index::LinkIndex;
use crate::repo::{KeyState, LinkRepo};
use crate::services::Services;
use crate::services::links::LinkEditor;
use crate::services::shared::{BlockList, Writes};
use crate::services::tokens::Tokens;

const BATCHES_PER_READ: u32 = 16;
/// Links between two rests, and those of them that are at the store at once.
const LINKS_PER_CHUNK: usize = 200;
const LINKS_AT_ONCE: usize = 16;
/// After a failure. It does not grow with the wait, since a short life's warning is a day late at once.
const RETRY: Duration = Duration::from_secs(3);
/// A damaged row waits for an admin.
const RETRY_DAMAGED: Duration = Duration::from_secs(60 * 60);
const POSTPONED_MAX: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Lifecycle {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    writer: Arc<Writer>,
    metrics: Arc<Metrics>,
    index: Arc<LinkIndex>,
    link_repo: Arc<LinkRepo>,
    writes: Arc<Writes>,
    blocks: Arc<BlockList>,
    tokens: Arc<Tokens>,
    link_editor: Arc<LinkEditor>,
    lifetimes: Lifetimes,
    /// Where later steps go.
    ours: Queue<LifecycleTask>,
}

impl Lifecycle {
    pub(crate) fn new(handles: &Handles, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            writer: handles.replication.writer.clone(),
            metrics: handles.metrics.clone(),
            index: handles.index.clone(),
            link_repo: handles.link_repo.clone(),
            writes: services.shared.writes.clone(),
            blocks: services.shared.blocks.clone(),
            tokens: services.tokens.clone(),
            link_editor: services.link_editor.clone(),
            lifetimes: handles.settings.lifetimes(),
            ours: lifecycle_queue(&handles.replication.db, handles.replication.regions.here),
        })
    }
}

impl Worker for Lifecycle {
    const NAME: &str = "move links on";

    fn pause(&self) -> Duration {
        TICK
    }

    fn lag(&self) -> Option<&Gauge> {
        Some(&self.metrics.life_lag_seconds)
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        for region in self.regions.owned() {
            let schedule =
                lifecycle_queue(&self.db, region).replicated(region != self.regions.here);
            while self.writes.may_run_maintenance() && self.run_due(&schedule, &self.ours).await? {}
        }
        Ok(())
    }
}

impl Lifecycle {
    /// Takes the steps of a few batches. Says whether there were any.
    async fn run_due(
        self: &Arc<Self>,
        schedule: &Queue<LifecycleTask>,
        ours: &Queue<LifecycleTask>,
    ) -> Result<bool, StoreError> {
        let now = self.process.earliest_now();
        let batches = schedule.due(now, BATCHES_PER_READ).await?;
        let Some(oldest) = batches.iter().map(|batch| batch.due).min() else { return Ok(false) };
        self.metrics.life_lag_seconds.set(now.since(oldest).as_secs().cast_signed());
        let all = Vec::from_iter(batches.iter().flat_map(|batch| &batch.items));
        for chunk in all.chunks(LINKS_PER_CHUNK) {
            let began = Instant::now();
            let steps = Vec::from_iter(chunk.iter().map(|task| self.take(task)));
            let outcomes = stream::iter(steps).buffered(LINKS_AT_ONCE).collect::<Vec<_>>().await;
            let (mut events, mut next, mut freed) = (Vec::new(), Vec::new(), Vec::new());
            for (outcome, task) in outcomes.into_iter().zip(chunk) {
                // One bad row must not hold up the others.
                let outcome = outcome.unwrap_or_else(|error| {
                    let pause = if error.code == Code::Damaged { RETRY_DAMAGED } else { RETRY };
                    if error.code != Code::Damaged {
                        self.process.workers.failed(
                            "move a link on",
                            &StoreError::Unavailable(error.to_string()),
                            pause,
                        );
                    }
                    self.metrics.life_steps.get_or_create(&[("event", "failed".into())]).inc();
                    Outcome {
                        next: Some((
                            self.process.earliest_now() + pause,
                            LifecycleTask::clone(task),
                        )),
                        ..Outcome::default()
                    }
                });
                events.extend(outcome.event);
                next.extend(outcome.next);
                freed.extend(outcome.freed);
            }
            futures_util::try_join!(
                self.writer.log_events(events),
                ours.push(next),
                self.tokens.reclaim(freed)
            )?;
            // Half of the time is the callers', however slow the store.
            sleep(began.elapsed().min(TICK)).await;
        }
        try_join_all(Vec::from_iter(batches.iter().map(|batch| schedule.remove(batch)))).await?;
        Ok(true)
    }

    async fn take(
        self: &Arc<Self>,
        LifecycleTask(short_id, request_id, step, planned): &LifecycleTask,
    ) -> Result<Outcome, ApiError> {
        let guard = self.writes.begin()?;
        let step = *step;
        let lifetimes = self.lifetimes;
        let KeyState { record: Some(record), expected, .. } =
            self.link_repo.get(&key_of(short_id)).await?
        else {
            return Ok(Outcome::default());
        };
        let Some(at) = step.time(&record, lifetimes) else { return Ok(Outcome::default()) };
        let only_tells = matches!(step, LifecycleStep::Warn | LifecycleStep::Expire);
        if record.request_id != *request_id {
            // A version from after the step was due has not planned it again.
            let overtaken = only_tells && at == *planned && at <= record.link.version.changed_at();
            let missed = overtaken
                && record.ended_at(at).is_none_or(|end| end == at)
                && !record.link.behaviour.tombstone;
            return Ok(Outcome {
                event: missed.then(|| self.event(step, &record, at)),
                ..Outcome::default()
            });
        }
        let again = |when| Outcome {
            next: LifecycleTask::new(&record, step, lifetimes).map(|(_, task)| (when, task)),
            ..Outcome::default()
        };
        let unheard = guard.region_state.heard_from_all().is_some_and(|heard| heard.at <= at);
        if at > guard.earliest {
            // A setting has changed since this was planned.
            return Ok(again(at));
        } else if only_tells {
            let next = LifecycleTask::new(
                &record,
                if step == LifecycleStep::Warn {
                    LifecycleStep::Expire
                } else {
                    LifecycleStep::Tombstone
                },
                lifetimes,
            );
            return Ok(Outcome { event: Some(self.event(step, &record, at)), next, freed: None });
        } else if record.link.behaviour.blocked {
            // An unblock is a new version, which plans anew.
            return Ok(Outcome::default());
        } else if unheard || self.blocks.blocked_by(&record).is_some() {
            // Another region may have revived it at the last moment, or a rule holds it as it is.
            return Ok(again(later(at, guard.earliest)));
        } else if step == LifecycleStep::Release {
            self.index.remove(&record).await?;
            let event = Some(self.event(step, &record, at));
            return Ok(Outcome { event, next: None, freed: Some(record) });
        }

        let mut tombstone = record.tombstone();
        tombstone.link.version = record.link.version.barely_after(self.regions.here);
        self.link_repo.stamp(&mut tombstone);
        let intent =
            Intent { event: Some(self.event(step, &record, at)), record: tombstone, expected };
        // A task of its own, so that another step's failure cannot cut it short.
        drop(guard);
        let retry = again(Timestamp::ZERO);
        let applied = self.writes.run(self, 1, async move |worker| {
            let guard = worker.writes.begin()?;
            worker.link_editor.replace(&guard, &record, &intent).await
        });
        Ok(if applied.await? { Outcome::default() } else { retry })
    }

    fn event(&self, step: LifecycleStep, record: &Record, at: Timestamp) -> Event {
        self.metrics.life_steps.get_or_create(&[("event", step.event().into())]).inc();
        let event = Event::of_link(step.event(), &Actor::internal("lifecycle"), record);
        // A short life is warned of at once, and the event then comes just after its cause.
        let time = if step == LifecycleStep::Warn {
            at.max(event.at + Duration::from_millis(1))
        } else {
            at
        };
        Event { id: format!("{}.{}.{:x}", record.id, step as u8, at.millis()), at: time, ..event }
    }
}

/// What one step leaves to be written along with those of others.
#[derive(Default)]
struct Outcome {
    event: Option<Event>,
    next: Option<(Timestamp, LifecycleTask)>,
    freed: Option<Record>,
}

/// When to look again at a step that was due `at`. The longer it has waited, the longer it waits.
fn later(at: Timestamp, now: Timestamp) -> Timestamp {
    now + (now.since(at) / 4).clamp(TICK, POSTPONED_MAX)
}

/// The steps that wait for their time in a region.
pub(crate) fn lifecycle_queue(db: &Db, region: RegionId) -> Queue<LifecycleTask> {
    Queue::new(db, format_args!("agenda/{}", region.0))
}
