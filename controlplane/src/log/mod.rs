//! The log of changes. Each run of a control plane is a writer with a log of its own in the store,
//! numbered from 1 without gaps. This module reads them all.

mod janitor;
mod rows;
mod writer;

use std::collections::{BTreeMap, VecDeque};

use atalho_snapshot::{Cursor, WriterId};
use atalho_store::{Range, StoreError};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::db::Db;
pub(crate) use janitor::Janitor;
pub(crate) use rows::{EntryRow, FloorRow, Intent, WriterRow};
pub(crate) use writer::{Appender, Writer};

/// Deltas kept in memory, so that a follower that keeps up never reads the store.
const RECENT_BYTES_MAX: usize = 16 << 20;
/// A batch stops growing at this size, which leaves room in a gRPC message for one more delta.
const BATCH_BYTES: usize = 1 << 20;

/// An entry's place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) writer: WriterId,
    pub(crate) sequence: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the log no longer reaches back to that cursor")]
    BelowFloor,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(crate) struct Log {
    db: Db,
    /// The last entry known of each writer.
    head: watch::Sender<Cursor>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    deltas: BTreeMap<Position, Bytes>,
    oldest_first: VecDeque<Position>,
    bytes: usize,
}

impl Log {
    pub(crate) fn new(db: Db) -> Self {
        Self { db, head: watch::Sender::default(), recent: Mutex::default() }
    }

    pub(crate) fn head(&self) -> watch::Receiver<Cursor> {
        self.head.subscribe()
    }

    /// The entries at or before this are gone.
    pub(crate) async fn floor(&self) -> Result<Cursor, StoreError> {
        let floors = self.db.range::<FloorRow>(Range::all(FloorRow::PARTITION)).await?;
        Ok(floors.iter().map(|floor| (floor.writer_id.0, floor.sequence)).collect())
    }

    /// The next deltas after `cursor`, encoded. Moves the cursor past them.
    pub(crate) async fn read(&self, cursor: &mut Cursor) -> Result<Vec<Bytes>, ReadError> {
        let head = self.head.borrow().clone();
        let Some((writer, _)) = head.iter().find(|&(writer, last)| cursor.get(writer) < last)
        else {
            return Ok(Vec::new());
        };
        let next = Position { writer, sequence: cursor.get(writer) + 1 };
        let mut deltas = {
            let recent = self.recent.lock();
            let run = (next.sequence..)
                .map_while(|sequence| recent.deltas.get(&Position { writer, sequence }));
            one_batch(run.cloned())
        };
        if deltas.is_empty() {
            deltas = one_batch(
                EntryRow::run_from(&self.db, next).await?.iter().map(|e| e.delta(writer)),
            );
        }
        if deltas.is_empty() {
            let missing =
                || StoreError(format!("entry {} of writer {writer} is missing", next.sequence));
            let trimmed = self.floor().await?.get(writer) >= next.sequence;
            return Err(if trimmed { ReadError::BelowFloor } else { missing().into() });
        }
        cursor.advance(writer, cursor.get(writer) + deltas.len() as u64);
        Ok(deltas)
    }

    /// Learns of every writer in the store, and of how far each has come. Returns their rows.
    pub(crate) async fn refresh(&self) -> Result<Vec<WriterRow>, StoreError> {
        let writers = self.db.range::<WriterRow>(Range::all(WriterRow::PARTITION)).await?;
        for row in &writers {
            self.advance(Position { writer: row.writer_id.0, sequence: row.last_sequence });
            if !row.sealed {
                self.poll_tail(row.writer_id.0).await?;
            }
        }
        Ok(writers)
    }

    /// Reads a writer's log to its end, and returns the last position in it.
    async fn poll_tail(&self, writer: WriterId) -> Result<Position, StoreError> {
        loop {
            let last = self.head.borrow().get(writer);
            let entries =
                EntryRow::run_from(&self.db, Position { writer, sequence: last + 1 }).await?;
            if entries.is_empty() {
                return Ok(Position { writer, sequence: last });
            }
            entries.iter().for_each(|entry| self.publish(writer, entry));
        }
    }

    /// Makes a stored entry known to followers.
    fn publish(&self, writer: WriterId, entry: &EntryRow) {
        let (position, delta) =
            (Position { writer, sequence: entry.sequence.0 }, entry.delta(writer));
        let mut recent = self.recent.lock();
        if !recent.deltas.contains_key(&position) {
            recent.bytes += delta.len();
            recent.deltas.insert(position, delta);
            recent.oldest_first.push_back(position);
        }
        while recent.bytes > RECENT_BYTES_MAX
            && let Some(oldest) = recent.oldest_first.pop_front()
        {
            recent.bytes -= recent.deltas.remove(&oldest).map_or(0, |delta| delta.len());
        }
        drop(recent);
        self.advance(position);
    }

    fn advance(&self, Position { writer, sequence }: Position) {
        self.head.send_if_modified(|head| {
            let news = head.get(writer) < sequence;
            head.advance(writer, sequence);
            news
        });
    }
}

fn one_batch(deltas: impl Iterator<Item = Bytes>) -> Vec<Bytes> {
    let mut bytes = 0;
    let fits = |delta: &Bytes| {
        let before = bytes;
        bytes += delta.len();
        before < BATCH_BYTES
    };
    deltas.take_while(fits).collect()
}
