//! The one task that appends to our log. It takes whatever is waiting into one entry.

use std::sync::Arc;

use atalho_model::{EntryRow, Position};
use atalho_store::{Db, Process, StoreError};
use tokio::sync::mpsc;

use crate::heartbeat_sender::HeartbeatSender;
use crate::log::{Entry, Log};
use crate::metrics::ReplicationMetrics;
use crate::start::Replication;
use crate::writer::{Append, ENTRY_BYTES, Writer};

/// Appends for the [`Writer`].
pub struct LogAppender {
    db: Db,
    process: Arc<Process>,
    log: Arc<Log>,
    writer: Arc<Writer>,
    heartbeats: Arc<HeartbeatSender>,
    metrics: ReplicationMetrics,
}

impl LogAppender {
    /// It does nothing until it is run.
    pub fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            log: replication.log.clone(),
            writer: replication.writer.clone(),
            heartbeats: replication.heartbeats.clone(),
            metrics: replication.metrics.clone(),
        })
    }

    /// Appends what comes from `queue`, which [`Replication::open`] returned, until it is closed.
    pub async fn run(self: Arc<Self>, mut queue: mpsc::Receiver<Append>) {
        let mut left_over = None;
        loop {
            let first = if left_over.is_some() { left_over.take() } else { queue.recv().await };
            let Some(first) = first else { return };
            // Those who were woken with it get their turn to join.
            tokio::task::yield_now().await;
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
        let state = &self.writer.state;
        loop {
            if self.writer.is_over() {
                self.heartbeats.beat(None).await?;
            }
            let (writer, last) = state.with(|state| (state.id, state.last_sequence));
            let position = Position { writer, sequence: last + 1 };
            batch.retain(|append| append.only_as.is_none_or(|of| of == writer));
            let mut row = EntryRow::empty(&self.process, position);
            for item in batch.iter().flat_map(|append| &append.items) {
                row.push(item.clone());
            }
            if self.db.compare_and_set(&row, None).await? {
                state.with(|state| state.last_sequence += u64::from(state.id == writer));
                self.log.offer(Entry::new(writer, row));
                self.metrics.log_entries.inc();
                return Ok(position);
            }
            self.writer.end(writer);
        }
    }
}
