//! This process's own log, and the writes that are under way.
//!
//! If the others take us for dead, as after a long pause, they seal the log. We then go on as a
//! new writer.

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_model::{Event, LogItem, Position};
use atalho_snapshot::WriterId;
use atalho_store::{Process, StoreError, Watched};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::region::{RegionState, Watermark};
use crate::regions::Regions;

/// Appends share an entry up to this size, which fits a DynamoDB item.
pub const ENTRY_BYTES: usize = 384 << 10;
/// When it is full, callers wait.
const QUEUE_ITEMS: usize = 4096;

/// Items that go into one entry.
pub struct Append {
    pub(crate) items: Vec<LogItem>,
    /// What is logged ahead of a write must go into the log of the writer under which it began.
    pub(crate) only_as: Option<WriterId>,
    pub(crate) bytes: usize,
    pub(crate) reply: oneshot::Sender<Result<Position, StoreError>>,
}

/// Where this process appends to the log, and begins its writes.
pub struct Writer {
    queue: mpsc::Sender<Append>,
    pub(crate) state: Watched<WriterState>,
    process: Arc<Process>,
    regions: Arc<Regions>,
}

pub(crate) struct WriterState {
    pub(crate) id: WriterId,
    over: bool,
    pub(crate) last_sequence: u64,
    alive_until: Option<Instant>,
    /// The writes under way, oldest first: when each began, and the entry that came next then.
    guards: BTreeMap<u64, (Watermark, u64)>,
    guards_issued: u64,
}

/// A write under way. Until it is dropped, the region's checkpoints stay behind it, and recovery
/// would repeat its intent.
pub struct WriteGuard<'a> {
    /// The time by which the write must judge.
    pub now: atalho_link::Timestamp,
    /// Our region's state when it began, by which it must judge.
    pub region_state: Arc<RegionState>,
    /// The time by which it must judge whether a link may be replaced or forgotten.
    pub earliest: atalho_link::Timestamp,
    of: &'a Writer,
    writer: WriterId,
    number: u64,
}

impl WriteGuard<'_> {
    /// Logs what recovery must see through if we die. An error means that it is not in the log.
    pub async fn log_ahead(
        &self,
        items: impl IntoIterator<Item = LogItem>,
    ) -> Result<(), StoreError> {
        self.of.append(items.into_iter().collect(), Some(self.writer)).await.map(drop)
    }
}

impl Drop for WriteGuard<'_> {
    fn drop(&mut self) {
        self.of.state.with(|state| state.guards.remove(&self.number));
    }
}

impl Writer {
    /// It counts as over until the first heartbeat registers it.
    pub(crate) fn new(regions: &Arc<Regions>) -> (Self, mpsc::Receiver<Append>) {
        let (queue, appends) = mpsc::channel(QUEUE_ITEMS);
        let state = Watched::new(WriterState {
            id: WriterId(0),
            over: true,
            last_sequence: 0,
            alive_until: None,
            guards: BTreeMap::new(),
            guards_issued: 0,
        });
        (
            Self { queue, state, process: regions.db.process.clone(), regions: regions.clone() },
            appends,
        )
    }

    /// It changes when we have been taken for dead, and is 0 before the first heartbeat.
    pub fn id(&self) -> WriterId {
        self.state.with(|state| state.id)
    }

    /// Until when nobody can have fenced us.
    pub fn alive_until(&self) -> Option<Instant> {
        self.state.with(|state| state.alive_until)
    }

    /// An error means that it is not in the log.
    pub async fn log(&self, items: &[LogItem]) -> Result<Position, StoreError> {
        self.append(items.into(), None).await
    }

    async fn append(
        &self,
        items: Vec<LogItem>,
        only_as: Option<WriterId>,
    ) -> Result<Position, StoreError> {
        let bytes = items.iter().map(LogItem::weight).sum();
        let (reply, answer) = oneshot::channel();
        // If it cannot be queued it is dropped, and with it the way to answer.
        drop(self.queue.send(Append { items, only_as, bytes, reply }).await);
        answer
            .await
            .unwrap_or_else(|_| Err(StoreError::Unavailable("the log was sealed meanwhile".into())))
    }

    /// Our id, a watermark that no write under way is before, and the first entry that any could
    /// use.
    pub(super) fn progress(&self) -> (WriterId, Watermark, u64) {
        self.state.with(|state| {
            let now = watermark(&self.regions.ours(), &self.process);
            let next = state.last_sequence + 1;
            match state.guards.values().next() {
                Some(&(began, first)) => (state.id, now.earliest(began), next.min(first)),
                None => (state.id, now, next),
            }
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.state.with(|state| state.over)
    }

    /// The writes of the writer before are recovery's business now.
    pub(super) fn begin(&self, id: WriterId) {
        self.state.change(|state| {
            state.id = id;
            state.over = false;
            state.last_sequence = 1;
            state.guards.clear();
        });
    }

    pub(super) fn live_until(&self, until: Instant) {
        self.state.with(|state| state.alive_until = (!state.over).then_some(until));
    }

    pub(crate) fn end(&self, id: WriterId) {
        self.state.with(|state| {
            if state.id == id && !state.over {
                tracing::warn!("writer {id} was taken for dead, and goes on under a new id");
                state.over = true;
                state.alive_until = None;
            }
        });
    }
}

fn watermark(region_state: &RegionState, process: &Process) -> Watermark {
    Watermark { at: process.earliest_now(), epoch: region_state.membership.epoch }
}

impl Writer {
    /// Begins a write, before anything is read for it.
    pub fn begin_write(&self) -> WriteGuard<'_> {
        self.state.with(|state| {
            let region_state = self.regions.ours();
            let watermark = watermark(&region_state, &self.process);
            state.guards_issued += 1;
            state.guards.insert(state.guards_issued, (watermark, state.last_sequence + 1));
            let (writer, number) = (state.id, state.guards_issued);
            WriteGuard {
                now: self.process.now().max(watermark.at),
                earliest: watermark.at,
                region_state,
                of: self,
                writer,
                number,
            }
        })
    }

    /// Logs events that go with no change to a link or a policy.
    pub async fn log_events(&self, events: Vec<Event>) -> Result<(), StoreError> {
        /// With the longest slugs, this many are 50 KB.
        const EVENTS_PER_APPEND: usize = 50;
        let items = Vec::from_iter(events.into_iter().map(LogItem::from));
        let appends = Vec::from_iter(items.chunks(EVENTS_PER_APPEND).map(|items| self.log(items)));
        futures_util::future::try_join_all(appends).await.map(drop)
    }
}
