//! A durable queue in the store, whose items each wait for their time.
//!
//! Items that fall due in the same second share a row, a **parcel**. Parcels lie in lanes, each
//! within a bucket of about 17 minutes, and the queue's own partition names the lanes in use. So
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

use crate::backend::{Kind, Range, StoreError, Table};
use crate::db::{Db, Numeral, Stored};

/// With the longest slugs, a parcel is about 100 KB.
const PARCEL_ITEMS: usize = 200;
/// Cassandra steps over every row that was removed from a partition, and gives up at 100,000.
const LANE_PARCELS: u32 = 1000;
const BUCKET_BITS: u32 = 20;
/// Buckets whose parcels are counted. When it is full it is emptied, and some lanes grow longer.
const COUNTED_BUCKETS_MAX: usize = 65_536;
const LANES_PER_READ: u32 = 8;
const BUCKET: Duration = Duration::from_millis(1 << BUCKET_BITS);
/// While a backlog is worked through, a lane that was empty is left alone for this long.
const EMPTY_FOR: Duration = Duration::from_secs(5);
const CLOCK_ERROR: Duration = Duration::from_secs(60);
const REPLICATION_MAX: Duration = Duration::from_secs(60 * 60);

#[derive(Serialize, Deserialize)]
pub struct QueueRow {
    /// The queue, and for a parcel its lane.
    list: String,
    /// A lane, or a parcel's time and a name of its own.
    entry: String,
    items: Option<Value>,
}

impl Stored for QueueRow {
    const TABLE: &'static Table = &Table {
        name: "queues",
        conditional: false,
        partition: "list",
        sort: "entry",
        fields: &[("items", Kind::Json)],
    };
}

/// The same row, where it is a parcel.
#[derive(Serialize, Deserialize)]
struct ParcelRow<T> {
    list: String,
    entry: String,
    items: Vec<T>,
}

impl<T: Serialize + DeserializeOwned> Stored for ParcelRow<T> {
    const TABLE: &'static Table = QueueRow::TABLE;
}

impl<T> From<ParcelRow<T>> for Parcel<T> {
    fn from(ParcelRow { list, entry, items }: ParcelRow<T>) -> Self {
        Self { items, due: time_of(&entry), list, entry }
    }
}

pub struct Queue<T> {
    db: Db,
    name: String,
    pushed: Mutex<BTreeMap<u64, u32>>,
    emptied: Mutex<BTreeMap<String, Instant>>,
    /// How long after its bucket an empty lane keeps its name.
    patience: Duration,
    parcel_items: usize,
    items: PhantomData<fn() -> T>,
}

/// It stays in the queue until it is removed, so whoever dies with one in hand loses nothing.
pub struct Parcel<T> {
    pub items: Vec<T>,
    pub due: Timestamp,
    list: String,
    entry: String,
}

/// Finds a parcel again.
#[derive(Serialize, Deserialize)]
pub struct Label(String, String);

impl<T> Parcel<T> {
    pub fn label(&self) -> Label {
        Label(self.list.clone(), self.entry.clone())
    }
}

impl<T: Serialize + DeserializeOwned> Queue<T> {
    pub fn new(db: &Db, name: std::fmt::Arguments<'_>) -> Self {
        let name = format!("{}/{name}", db.cluster);
        Self {
            db: db.clone(),
            name,
            pushed: Mutex::default(),
            emptied: Mutex::default(),
            patience: CLOCK_ERROR,
            parcel_items: PARCEL_ITEMS,
            items: PhantomData,
        }
    }

    /// If another region wrote it, a lane's name may get here before its parcels.
    pub fn replicated(self, is_so: bool) -> Self {
        Self { patience: if is_so { REPLICATION_MAX } else { CLOCK_ERROR }, ..self }
    }

    /// For items that are large.
    pub fn one_to_a_parcel(self) -> Self {
        Self { parcel_items: 1, ..self }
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
        let (mut parcels, mut lanes) = (Vec::new(), BTreeSet::new());
        for (&due, items) in &by_time {
            for items in items.chunks(self.parcel_items) {
                let lane = self.lane_for(due);
                parcels.push(QueueRow {
                    list: self.list(&lane),
                    entry: format!("{}/{}", Numeral(due), self.db.process.request_id()),
                    items: serde_json::to_value(items).ok(),
                });
                lanes.insert(lane);
            }
        }
        if !parcels.is_empty() {
            self.db.put(&parcels).await?;
            let name = |entry| QueueRow { list: self.name.clone(), entry, items: None };
            self.db.put(&Vec::from_iter(lanes.into_iter().map(name))).await?;
        }
        Ok(())
    }

    /// Up to `limit` parcels that are due by `now`, those of earlier buckets first.
    pub async fn due(&self, now: Timestamp, limit: u32) -> Result<Vec<Parcel<T>>, StoreError> {
        let (mut parcels, mut after) = (Vec::new(), None);
        loop {
            let named = Range { after, limit: LANES_PER_READ, ..Range::all(&*self.name) };
            let mut lanes = self.db.range::<QueueRow>(named).await?;
            for QueueRow { entry: lane, .. } in &lanes {
                let left = limit.saturating_sub(parcels.len().try_into().unwrap_or(limit));
                if left == 0 || time_of(lane) > now {
                    return Ok(parcels);
                }
                let found = self.read_lane(lane, left).await?.into_iter().map(Parcel::from);
                parcels.extend(found.filter(|parcel| parcel.due <= now));
            }
            after = lanes.drain(..).nth(LANES_PER_READ as usize - 1).map(|last| last.entry);
            if after.is_none() {
                return Ok(parcels);
            }
        }
    }

    pub async fn get(&self, Label(list, entry): &Label) -> Result<Option<Parcel<T>>, StoreError> {
        match self.db.get::<ParcelRow<T>>(list, entry).await {
            Err(StoreError::BadRow(_)) => Ok(None),
            row => Ok(row?.map(Parcel::from)),
        }
    }

    /// Every item. Unlike [`Self::due`], it writes nothing.
    pub async fn peek(&self) -> Result<Vec<T>, StoreError> {
        let mut items = Vec::new();
        for QueueRow { entry: lane, .. } in self.db.range(Range::all(&*self.name)).await? {
            let parcels = self.db.range::<ParcelRow<T>>(Range::all(self.list(&lane))).await?;
            items.extend(parcels.into_iter().flat_map(|parcel| parcel.items));
        }
        Ok(items)
    }

    pub async fn remove(&self, parcel: &Parcel<T>) -> Result<(), StoreError> {
        self.db.delete::<QueueRow>(&parcel.list, &parcel.entry).await
    }

    async fn read_lane(&self, lane: &str, limit: u32) -> Result<Vec<ParcelRow<T>>, StoreError> {
        if self.emptied.lock().get(lane).is_some_and(|at| at.elapsed() < EMPTY_FOR) {
            return Ok(Vec::new());
        }
        let rows = self.db.range(Range { limit, ..Range::all(self.list(lane)) }).await?;
        if rows.is_empty()
            && self.db.process.earliest_now().since(time_of(lane)) >= BUCKET + self.patience
        {
            // Nothing is pushed into a bucket that has ended.
            self.db.delete::<QueueRow>(&self.name, lane).await?;
        } else if rows.is_empty() {
            let mut emptied = self.emptied.lock();
            emptied.retain(|_, at| at.elapsed() < EMPTY_FOR);
            emptied.insert(lane.into(), Instant::now());
        }
        Ok(rows)
    }

    fn lane_for(&self, due: u64) -> String {
        let bucket = due >> BUCKET_BITS << BUCKET_BITS;
        let mut pushed = self.pushed.lock();
        if pushed.len() >= COUNTED_BUCKETS_MAX {
            pushed.clear();
        }
        let count = pushed.entry(bucket).or_default();
        *count = count.wrapping_add(1);
        format!("{}/{:06x}", Numeral(bucket), *count / LANE_PARCELS)
    }

    fn list(&self, lane: &str) -> String {
        format!("{}/{lane}", self.name)
    }
}

fn time_of(entry: &str) -> Timestamp {
    let millis = entry.get(..16).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    Timestamp::from_millis(millis.unwrap_or(0))
}
