//! A durable queue in the store, whose items each wait for their time.
//!
//! Items that fall due in the same second share a row, a **batch**. Batches lie in partitions, each
//! within a bucket of about 17 minutes, and an index partition names those in use. So
//! finding what is due costs the same however much is waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::time::Duration;

use atalho_link::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use crate::backend::{Kind, Range, StoreError, Table, Writes};
use crate::db::{Db, HexKey, Stored};

/// With the longest slugs, a batch is about 100 KB.
const BATCH_ITEMS: usize = 200;
/// Cassandra steps over every row that was removed from a partition, and gives up at 100,000.
const PARTITION_BATCHES: u32 = 1000;
const BUCKET_BITS: u32 = 20;
/// Buckets whose batches are counted. When it is full it is emptied, and some partitions grow
/// longer.
const COUNTED_BUCKETS_MAX: usize = 65_536;
const PARTITIONS_PER_READ: u32 = 8;
const BUCKET: Duration = Duration::from_millis(1 << BUCKET_BITS);
/// While a backlog is worked through, a partition that was empty is left alone for this long.
const EMPTY_FOR: Duration = Duration::from_secs(5);
const CLOCK_ERROR: Duration = Duration::from_secs(60);
const REPLICATION_MAX: Duration = Duration::from_secs(60 * 60);

/// One named queue, whose items are delivered at least once.
pub struct Queue<T> {
    db: Db,
    name: String,
    pushed: Mutex<BTreeMap<u64, u32>>,
    emptied: Mutex<BTreeMap<String, Instant>>,
    /// How long after its bucket an empty partition keeps its name.
    wait_max: Duration,
    batch_items: usize,
    items: PhantomData<fn() -> T>,
}

/// It stays in the queue until it is removed, so whoever dies while working on one loses nothing.
pub struct MessageBatch<T> {
    /// In the order in which they were pushed.
    pub items: Vec<T>,
    /// The time from which they may be taken.
    pub due: Timestamp,
    list: String,
    entry: String,
}

/// Finds a batch again.
#[derive(Serialize, Deserialize)]
pub struct BatchHandle(String, String);

impl<T> MessageBatch<T> {
    /// With which [`Queue::get`] finds it again.
    pub fn handle(&self) -> BatchHandle {
        BatchHandle(self.list.clone(), self.entry.clone())
    }
}

impl<T: Serialize + DeserializeOwned + Sync> Queue<T> {
    /// The queue `name` of `db`'s cluster. The name is part of the stored keys.
    pub fn new(db: &Db, name: std::fmt::Arguments<'_>) -> Self {
        let name = format!("{}/{name}", db.cluster);
        Self {
            db: db.clone(),
            name,
            pushed: Mutex::default(),
            emptied: Mutex::default(),
            wait_max: CLOCK_ERROR,
            batch_items: BATCH_ITEMS,
            items: PhantomData,
        }
    }

    /// If another region wrote it, a partition's name may get here before its batches.
    pub fn replicated(self, is_so: bool) -> Self {
        Self { wait_max: if is_so { REPLICATION_MAX } else { CLOCK_ERROR }, ..self }
    }

    /// For items that are large.
    pub fn one_per_batch(self) -> Self {
        Self { batch_items: 1, ..self }
    }

    /// A time in the past means now.
    pub async fn push(&self, items: Vec<(Timestamp, T)>) -> Result<(), StoreError> {
        // By a clock that is ahead, what is due now would wait for the true time to get there.
        let now = self.db.process.earliest_now();
        let mut by_time = BTreeMap::<_, Vec<_>>::new();
        for (at, item) in items {
            let due = if at <= now { now.millis() } else { at.millis().next_multiple_of(1000) };
            by_time.entry(due).or_default().push(item);
        }
        let (mut batches, mut partitions) = (Vec::new(), BTreeSet::new());
        for (&due, items) in &by_time {
            for items in items.chunks(self.batch_items) {
                let partition = self.partition_for(due);
                batches.push(QueueRow {
                    list: self.list(&partition),
                    entry: format!("{}/{}", HexKey(due), self.db.process.request_id()),
                    items: serde_json::to_value(items).ok(),
                });
                partitions.insert(partition);
            }
        }
        if !batches.is_empty() {
            self.db.put(&batches).await?;
            let index_row = |entry| QueueRow { list: self.name.clone(), entry, items: None };
            self.db.put(&Vec::from_iter(partitions.into_iter().map(index_row))).await?;
        }
        Ok(())
    }

    /// Up to `limit` batches that are due by `now`, those of earlier buckets first.
    pub async fn due(
        &self,
        now: Timestamp,
        limit: u32,
    ) -> Result<Vec<MessageBatch<T>>, StoreError> {
        let (mut batches, mut after) = (Vec::new(), None);
        loop {
            let named = Range { after, limit: PARTITIONS_PER_READ, ..Range::all(&*self.name) };
            let mut partitions = self.db.range::<QueueRow>(named).await?;
            for QueueRow { entry: partition, .. } in &partitions {
                let left = limit.saturating_sub(batches.len().try_into().unwrap_or(limit));
                if left == 0 || time_of(partition) > now {
                    return Ok(batches);
                }
                let found =
                    self.read_partition(partition, left).await?.into_iter().map(MessageBatch::from);
                batches.extend(found.filter(|batch| batch.due <= now));
            }
            after =
                partitions.drain(..).nth(PARTITIONS_PER_READ as usize - 1).map(|last| last.entry);
            if after.is_none() {
                return Ok(batches);
            }
        }
    }

    /// None if the batch has been removed, or is damaged.
    pub async fn get(
        &self,
        BatchHandle(list, entry): &BatchHandle,
    ) -> Result<Option<MessageBatch<T>>, StoreError> {
        match self.db.get::<BatchRow<T>>(list, entry).await {
            Err(StoreError::BadRow(_)) => Ok(None),
            row => Ok(row?.map(MessageBatch::from)),
        }
    }

    /// Every item. Unlike [`Self::due`], it writes nothing.
    pub async fn peek(&self) -> Result<Vec<T>, StoreError> {
        let mut items = Vec::new();
        for QueueRow { entry: partition, .. } in self.db.range(Range::all(&*self.name)).await? {
            let batches = self.db.range::<BatchRow<T>>(Range::all(self.list(&partition))).await?;
            items.extend(batches.into_iter().flat_map(|batch| batch.items));
        }
        Ok(items)
    }

    /// Acknowledges a batch, so that it does not come again.
    pub async fn remove(&self, batch: &MessageBatch<T>) -> Result<(), StoreError> {
        self.db.delete::<QueueRow>(&batch.list, &batch.entry).await
    }

    async fn read_partition(
        &self,
        partition: &str,
        limit: u32,
    ) -> Result<Vec<BatchRow<T>>, StoreError> {
        if self.emptied.lock().get(partition).is_some_and(|at| at.elapsed() < EMPTY_FOR) {
            return Ok(Vec::new());
        }
        let rows = self.db.range(Range { limit, ..Range::all(self.list(partition)) }).await?;
        if rows.is_empty()
            && self.db.process.earliest_now().since(time_of(partition)) >= BUCKET + self.wait_max
        {
            // Nothing is pushed into a bucket that has ended.
            self.db.delete::<QueueRow>(&self.name, partition).await?;
        } else if rows.is_empty() {
            let mut emptied = self.emptied.lock();
            emptied.retain(|_, at| at.elapsed() < EMPTY_FOR);
            emptied.insert(partition.into(), Instant::now());
        }
        Ok(rows)
    }

    fn partition_for(&self, due: u64) -> String {
        let bucket = due >> BUCKET_BITS << BUCKET_BITS;
        let mut pushed = self.pushed.lock();
        if pushed.len() >= COUNTED_BUCKETS_MAX {
            pushed.clear();
        }
        let count = pushed.entry(bucket).or_default();
        *count = count.wrapping_add(1);
        format!("{}/{:06x}", HexKey(bucket), *count / PARTITION_BATCHES)
    }

    fn list(&self, partition: &str) -> String {
        format!("{}/{partition}", self.name)
    }
}

/// A row of the table `queues`: a batch, or the name of a partition.
#[derive(Serialize, Deserialize)]
pub struct QueueRow {
    /// The queue, and for a batch its partition.
    list: String,
    /// A partition, or a batch's time and a name of its own.
    entry: String,
    items: Option<Value>,
}

impl Stored for QueueRow {
    const TABLE: &'static Table = &Table {
        name: "queues",
        writes: Writes::Plain,
        partition: "list",
        sort: "entry",
        fields: &[("items", Kind::Json)],
    };
}

/// The same row, where it is a batch.
#[derive(Serialize, Deserialize)]
struct BatchRow<T> {
    list: String,
    entry: String,
    items: Vec<T>,
}

impl<T: Serialize + DeserializeOwned + Sync> Stored for BatchRow<T> {
    const TABLE: &'static Table = QueueRow::TABLE;
}

impl<T> From<BatchRow<T>> for MessageBatch<T> {
    fn from(BatchRow { list, entry, items }: BatchRow<T>) -> Self {
        Self { items, due: time_of(&entry), list, entry }
    }
}

fn time_of(entry: &str) -> Timestamp {
    let millis = entry.get(..16).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    Timestamp::from_millis(millis.unwrap_or(0))
}
