//! This process's own log. One task appends to it, taking whatever is waiting into one entry.
//!
//! If the others take us for dead, as after a long pause, they seal the log. We then go on as a
//! new writer.

use std::collections::BTreeMap;

use atalho_model::{EntryRow, Item, Position};
use atalho_snapshot::WriterId;
use atalho_store::{StoreError, Watched};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::entry::Entry;
use super::heartbeat::Heartbeat;
use crate::instance::Instance;
use crate::region::{Mark, Roster};

/// Appends share an entry up to this size, which fits a DynamoDB item.
pub(crate) const ENTRY_BYTES: usize = 384 << 10;
/// When it is full, callers wait.
const QUEUE_ITEMS: usize = 4096;

/// Items that go into one entry.
pub(crate) struct Append {
    items: Vec<Item>,
    /// What is logged ahead of a write must go into the log of the writer under which it began.
    only_as: Option<WriterId>,
    bytes: usize,
    reply: oneshot::Sender<Result<Position, StoreError>>,
}

pub(crate) struct Writer {
    queue: mpsc::Sender<Append>,
    life: Watched<Life>,
    /// Our heartbeat in the store. Held while one is written.
    pub(super) last_heartbeat: tokio::sync::Mutex<Option<Heartbeat>>,
}

struct Life {
    id: WriterId,
    over: bool,
    last_sequence: u64,
    alive_until: Option<Instant>,
    /// The writes under way, oldest first: when each began, and the entry that came next then.
    tickets: BTreeMap<u64, (Mark, u64)>,
    tickets_issued: u64,
}

/// A write under way. Until it is dropped, the region's checkpoints stay behind it, and recovery
/// would repeat its intent.
pub(crate) struct Ticket<'a> {
    /// The time and the roster by which the write must judge.
    pub(crate) now: atalho_link::Timestamp,
    pub(crate) roster: std::sync::Arc<Roster>,
    /// The time by which it must judge whether a link may be replaced or forgotten.
    pub(crate) earliest: atalho_link::Timestamp,
    of: &'a Writer,
    writer: WriterId,
    number: u64,
}

impl Ticket<'_> {
    /// Logs what recovery must see through if we die. An error means that it is not in the log.
    pub(crate) async fn log_ahead(
        &self,
        items: impl IntoIterator<Item = Item>,
    ) -> Result<(), StoreError> {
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
    pub(crate) fn new() -> (Self, mpsc::Receiver<Append>) {
        let (queue, appends) = mpsc::channel(QUEUE_ITEMS);
        let life = Watched::new(Life {
            id: WriterId(0),
            over: true,
            last_sequence: 0,
            alive_until: None,
            tickets: BTreeMap::new(),
            tickets_issued: 0,
        });
        (Self { queue, life, last_heartbeat: Default::default() }, appends)
    }

    pub(crate) fn id(&self) -> WriterId {
        self.life.with(|life| life.id)
    }

    /// Until when nobody can have fenced us.
    pub(crate) fn alive_until(&self) -> Option<Instant> {
        self.life.with(|life| life.alive_until)
    }

    /// An error means that it is not in the log.
    pub(crate) async fn log(&self, items: &[Item]) -> Result<Position, StoreError> {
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
    pub(super) fn progress(&self, instance: &Instance) -> (WriterId, Mark, u64) {
        self.life.with(|life| {
            let now = mark(&instance.regions.ours(), instance);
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

fn mark(roster: &Roster, instance: &Instance) -> Mark {
    Mark { at: instance.process.earliest_now(), epoch: roster.membership.epoch }
}

impl Instance {
    /// Begins a write, before anything is read for it.
    pub(crate) fn ticket(&self) -> Ticket<'_> {
        self.writer.life.with(|life| {
            let roster = self.regions.ours();
            let mark = mark(&roster, self);
            life.tickets_issued += 1;
            life.tickets.insert(life.tickets_issued, (mark, life.last_sequence + 1));
            let (writer, number) = (life.id, life.tickets_issued);
            Ticket {
                now: self.process.now().max(mark.at),
                earliest: mark.at,
                roster,
                of: &self.writer,
                writer,
                number,
            }
        })
    }

    pub(crate) async fn append_for_ever(&self, mut queue: mpsc::Receiver<Append>) {
        let mut left_over = None;
        loop {
            let first = if left_over.is_some() { left_over.take() } else { queue.recv().await };
            let Some(first) = first else { return };
            let mut bytes = first.bytes;
            let mut batch = vec![first];
            while left_over.is_none()
                && let Ok(next) = queue.try_recv()
            {
                bytes += next.bytes;
                if bytes <= ENTRY_BYTES { batch.push(next) } else { left_over = Some(next) }
            }
            let appended = self.append(&mut batch).await;
            for append in batch {
                drop(append.reply.send(appended.clone()));
            }
        }
    }

    async fn append(&self, batch: &mut Vec<Append>) -> Result<Position, StoreError> {
        let life = &self.writer.life;
        loop {
            if self.writer.is_over() {
                self.beat(None).await?;
            }
            let (writer, last) = life.with(|life| (life.id, life.last_sequence));
            let position = Position { writer, sequence: last + 1 };
            batch.retain(|append| append.only_as.is_none_or(|of| of == writer));
            let mut row = EntryRow::empty(&self.process, position);
            for item in batch.iter().flat_map(|append| &append.items) {
                row.push(item.clone());
            }
            if self.db.swap(&row, None).await? {
                life.with(|life| life.last_sequence += u64::from(life.id == writer));
                self.log.offer(Entry::new(writer, row));
                self.metrics.log_entries.inc();
                return Ok(position);
            }
            self.writer.end(writer);
        }
    }
}
