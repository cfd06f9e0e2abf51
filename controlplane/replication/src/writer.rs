//! This process's own log, and the writes that are under way.
//!
//! If the others take us for dead, as after a long pause, they seal the log. We then go on as a
//! new writer.

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_model::{Event, Item, Position};
use atalho_snapshot::WriterId;
use atalho_store::{Process, StoreError, Watched};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::region::{Mark, Roster};
use crate::regions::Regions;

/// Appends share an entry up to this size, which fits a DynamoDB item.
pub const ENTRY_BYTES: usize = 384 << 10;
/// When it is full, callers wait.
const QUEUE_ITEMS: usize = 4096;

/// Items that go into one entry.
pub struct Append {
    pub(crate) items: Vec<Item>,
    /// What is logged ahead of a write must go into the log of the writer under which it began.
    pub(crate) only_as: Option<WriterId>,
    pub(crate) bytes: usize,
    pub(crate) reply: oneshot::Sender<Result<Position, StoreError>>,
}

pub struct Writer {
    queue: mpsc::Sender<Append>,
    pub(crate) life: Watched<Life>,
    process: Arc<Process>,
    regions: Arc<Regions>,
}

pub(crate) struct Life {
    pub(crate) id: WriterId,
    over: bool,
    pub(crate) last_sequence: u64,
    alive_until: Option<Instant>,
    /// The writes under way, oldest first: when each began, and the entry that came next then.
    tickets: BTreeMap<u64, (Mark, u64)>,
    tickets_issued: u64,
}

/// A write under way. Until it is dropped, the region's checkpoints stay behind it, and recovery
/// would repeat its intent.
pub struct Ticket<'a> {
    /// The time and the roster by which the write must judge.
    pub now: atalho_link::Timestamp,
    pub roster: std::sync::Arc<Roster>,
    /// The time by which it must judge whether a link may be replaced or forgotten.
    pub earliest: atalho_link::Timestamp,
    of: &'a Writer,
    writer: WriterId,
    number: u64,
}

impl Ticket<'_> {
    /// Logs what recovery must see through if we die. An error means that it is not in the log.
    pub async fn log_ahead(&self, items: impl IntoIterator<Item = Item>) -> Result<(), StoreError> {
        self.of.append(items.into_iter().collect(), Some(self.writer)).await.map(drop)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.of.life.with(|life| life.tickets.remove(&self.number));
    }
}

impl Writer {
    /// It counts as over until the first heartbeat lists it.
    pub(crate) fn new(regions: &Arc<Regions>) -> (Self, mpsc::Receiver<Append>) {
        let (queue, appends) = mpsc::channel(QUEUE_ITEMS);
        let life = Watched::new(Life {
            id: WriterId(0),
            over: true,
            last_sequence: 0,
            alive_until: None,
            tickets: BTreeMap::new(),
            tickets_issued: 0,
        });
        (
            Self { queue, life, process: regions.db.process.clone(), regions: regions.clone() },
            appends,
        )
    }

    pub fn id(&self) -> WriterId {
        self.life.with(|life| life.id)
    }

    /// Until when nobody can have fenced us.
    pub fn alive_until(&self) -> Option<Instant> {
        self.life.with(|life| life.alive_until)
    }

    /// An error means that it is not in the log.
    pub async fn log(&self, items: &[Item]) -> Result<Position, StoreError> {
        self.append(items.into(), None).await
    }

    async fn append(
        &self,
        items: Vec<Item>,
        only_as: Option<WriterId>,
    ) -> Result<Position, StoreError> {
        let bytes = items.iter().map(Item::weight).sum();
        let (reply, answer) = oneshot::channel();
        // If it cannot be queued it is dropped, and with it the way to answer.
        drop(self.queue.send(Append { items, only_as, bytes, reply }).await);
        answer
            .await
            .unwrap_or_else(|_| Err(StoreError::Unavailable("the log was sealed meanwhile".into())))
    }

    /// Our id, a mark that no write under way is before, and the first entry that any could use.
    pub(super) fn progress(&self) -> (WriterId, Mark, u64) {
        self.life.with(|life| {
            let now = mark(&self.regions.ours(), &self.process);
            let next = life.last_sequence + 1;
            match life.tickets.values().next() {
                Some(&(began, first)) => (life.id, now.earliest(began), next.min(first)),
                None => (life.id, now, next),
            }
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.life.with(|life| life.over)
    }

    /// The writes of the writer before are recovery's business now.
    pub(super) fn begin(&self, id: WriterId) {
        self.life.change(|life| {
            life.id = id;
            life.over = false;
            life.last_sequence = 1;
            life.tickets.clear();
        });
    }

    pub(super) fn live_until(&self, until: Instant) {
        self.life.with(|life| life.alive_until = (!life.over).then_some(until));
    }

    pub(crate) fn end(&self, id: WriterId) {
        self.life.with(|life| {
            if life.id == id && !life.over {
                tracing::warn!("writer {id} was taken for dead, and goes on under a new id");
                life.over = true;
                life.alive_until = None;
            }
        });
    }
}

fn mark(roster: &Roster, process: &Process) -> Mark {
    Mark { at: process.earliest_now(), epoch: roster.membership.epoch }
}

impl Writer {
    /// Begins a write, before anything is read for it.
    pub fn begin_write(&self) -> Ticket<'_> {
        self.life.with(|life| {
            let roster = self.regions.ours();
            let mark = mark(&roster, &self.process);
            life.tickets_issued += 1;
            life.tickets.insert(life.tickets_issued, (mark, life.last_sequence + 1));
            let (writer, number) = (life.id, life.tickets_issued);
            Ticket {
                now: self.process.now().max(mark.at),
                earliest: mark.at,
                roster,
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
        let items = Vec::from_iter(events.into_iter().map(Item::Event));
        let appends = Vec::from_iter(items.chunks(EVENTS_PER_APPEND).map(|items| self.log(items)));
        futures_util::future::try_join_all(appends).await.map(drop)
    }
}
