//! This process's own log. One task owns it: it takes whatever is waiting into one entry, and
//! between entries keeps the writer's row alive.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_snapshot::WriterId;
use atalho_store::StoreError;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::rows::WriterKey;
use super::{EntryRow, Intent, Log, Position, WriterRow};
use crate::db::{Db, request_id};
use crate::leases::Leases;
use crate::metrics::Metrics;
use crate::record::Record;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// Long enough for a lease granted just before the next heartbeat.
const ALIVE_FOR: Duration = Duration::from_secs(3);
/// An entry stops growing at this size. With one more link it still fits a DynamoDB item.
const ENTRY_BYTES: usize = 256 << 10;
/// When it is full, callers wait.
const QUEUE_ITEMS: usize = 4096;

enum Item {
    Link(Record),
    Intent(Intent),
}

struct Append {
    item: Item,
    bytes: usize,
    reply: oneshot::Sender<Result<Receipt, StoreError>>,
}

/// Proof that something is in the log. An intent stays open until its receipt is dropped.
#[derive(Clone)]
pub(crate) struct Receipt {
    pub(crate) position: Position,
    _open: Option<Arc<()>>,
}

/// The way to append. An error means that nothing was.
#[derive(Clone)]
pub(crate) struct Appender {
    queue: mpsc::Sender<Append>,
    writer: watch::Receiver<WriterId>,
}

impl Appender {
    pub(crate) async fn link(&self, record: &Record) -> Result<Receipt, StoreError> {
        self.append(Item::Link(record.clone()), record).await
    }

    pub(crate) async fn intent(&self, intent: &Intent) -> Result<Receipt, StoreError> {
        self.append(Item::Intent(intent.clone()), &intent.record).await
    }

    pub(super) fn writer(&self) -> WriterId {
        *self.writer.borrow()
    }

    async fn append(&self, item: Item, record: &Record) -> Result<Receipt, StoreError> {
        let bytes = serde_json::to_vec(record).map_or(0, |json| json.len()) + 64;
        let (reply, answer) = oneshot::channel();
        // If it cannot be queued it is dropped, and with it the way to answer.
        drop(self.queue.send(Append { item, bytes, reply }).await);
        answer.await.unwrap_or_else(|_| Err(StoreError("the log is closed".into())))
    }
}

pub(crate) struct Writer {
    db: Db,
    log: Arc<Log>,
    leases: Arc<Leases>,
    metrics: Arc<Metrics>,
    queue: mpsc::Receiver<Append>,
    id: watch::Sender<WriterId>,
    region: String,
    /// The request id in our row, once it is stored.
    listed_as: Option<String>,
    last_sequence: u64,
    open_intents: VecDeque<(u64, Weak<()>)>,
}

impl Writer {
    /// Lists a new writer in the store.
    pub(crate) async fn register(
        log: Arc<Log>,
        leases: Arc<Leases>,
        metrics: Arc<Metrics>,
        region: String,
    ) -> Result<(Self, Appender), StoreError> {
        let (sender, queue) = mpsc::channel(QUEUE_ITEMS);
        let (id, writer) = watch::channel(draw_id());
        let (db, listed_as, open_intents) = (log.db.clone(), None, VecDeque::new());
        let mut this = Self {
            db,
            log,
            leases,
            metrics,
            queue,
            id,
            region,
            listed_as,
            last_sequence: 0,
            open_intents,
        };
        this.heartbeat().await?;
        Ok((this, Appender { queue: sender, writer }))
    }

    pub(crate) async fn run(mut self, stop: CancellationToken) {
        let mut ticks = tokio::time::interval_at(Instant::now() + HEARTBEAT_EVERY, HEARTBEAT_EVERY);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (mut failing, mut stopping) = (false, false);
        while !stopping {
            tokio::select! {
                Some(first) = self.queue.recv() => {
                    self.append_waiting(first).await;
                    continue;
                }
                _ = ticks.tick() => {}
                () = self.leases.newcomer.notified() => {}
                // The last heartbeat tells a successor which leases are still out.
                () = stop.cancelled() => stopping = true,
            }
            let beat = self.heartbeat().await;
            match (&beat, failing) {
                (Err(error), false) => tracing::error!("the store is failing: {error}"),
                (Ok(()), true) => tracing::info!("the store is back"),
                _ => {}
            }
            failing = beat.is_err();
        }
    }

    async fn heartbeat(&mut self) -> Result<(), StoreError> {
        loop {
            let (leased_nodes, serving) = self.leases.to_announce();
            let until = Instant::now() + ALIVE_FOR;
            let row = WriterRow {
                list: WriterRow::PARTITION.into(),
                writer_id: WriterKey(*self.id.borrow()),
                request_id: request_id(),
                region: self.region.clone(),
                alive_until: (Timestamp::now() + ALIVE_FOR).millis(),
                last_sequence: self.last_sequence,
                sealed: false,
                leased_nodes,
                serving,
            };
            if self.db.swap(&row, self.listed_as.as_deref()).await? {
                self.listed_as = Some(row.request_id);
                self.leases.announced(row.leased_nodes, until);
                self.metrics.leases.set(self.leases.count().try_into().unwrap_or(i64::MAX));
                return Ok(());
            }
            self.start_over();
        }
    }

    /// Someone took this writer for dead, as after a long pause, and sealed its log.
    fn start_over(&mut self) {
        let (old, new) = (*self.id.borrow(), draw_id());
        tracing::warn!("writer {old} was taken for dead; going on as writer {new}");
        self.id.send_replace(new);
        (self.listed_as, self.last_sequence) = (None, 0);
        self.open_intents.clear();
    }

    async fn append_waiting(&mut self, first: Append) {
        let (mut links, mut intents, mut replies, mut bytes) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some(Append { item, bytes: more, reply }) = next {
            replies.push((reply, matches!(item, Item::Intent(_))));
            match item {
                Item::Link(record) => links.push(record),
                Item::Intent(intent) => intents.push(intent),
            }
            bytes += more;
            next = if bytes < ENTRY_BYTES { self.queue.try_recv().ok() } else { None };
        }
        let appended = self.append(links, intents).await;
        let open = Arc::new(());
        if let Ok(position) = appended {
            self.open_intents.push_back((position.sequence, Arc::downgrade(&open)));
        }
        for (reply, is_intent) in replies {
            let receipt = |position| Receipt { position, _open: is_intent.then(|| open.clone()) };
            drop(reply.send(appended.clone().map(receipt)));
        }
    }

    async fn append(
        &mut self,
        mut links: Vec<Record>,
        mut intents: Vec<Intent>,
    ) -> Result<Position, StoreError> {
        loop {
            if self.listed_as.is_none() {
                self.heartbeat().await?;
            }
            let position = Position { writer: *self.id.borrow(), sequence: self.last_sequence + 1 };
            while self.open_intents.pop_front_if(|(_, open)| open.strong_count() == 0).is_some() {}
            let oldest_open =
                self.open_intents.front().map_or(position.sequence, |&(oldest, _)| oldest);
            let mut entry = EntryRow::empty(position, oldest_open);
            (entry.links, entry.intents) = (links, intents);
            if self.db.swap(&entry, None).await? {
                self.last_sequence = position.sequence;
                self.log.publish(position.writer, &entry);
                self.metrics.log_entries.inc();
                return Ok(position);
            }
            (links, intents) = (entry.links, entry.intents);
            self.start_over();
        }
    }
}

/// Ids sort by when their writers began.
fn draw_id() -> WriterId {
    WriterId(Timestamp::now().millis() << 20 | u64::from(rand::random::<u32>() >> 12))
}
