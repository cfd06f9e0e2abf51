//! The store, with typed rows, and with every conditional put brought to a known end.

mod damage;
mod packed;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use damage::{Damage, from_row};
use futures_util::future::join_all;
use futures_util::stream;
use futures_util::stream::{Buffered, Iter, StreamExt, TryCollect, TryStreamExt};
pub use packed::Packed;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::backend::{Outcome, Page, REQUEST_ID, Range, Segment, Store, StoreError, Table};
use crate::process::Process;
use crate::row::Row;

/// Heartbeats try every second, so a store that has answered no put for this long is away.
const AWAY_AFTER: Duration = Duration::from_secs(3);
const PAGE_TIMEOUT: Duration = Duration::from_secs(120);

/// A type whose serialized fields are those of a table.
pub trait Stored: Serialize + DeserializeOwned + Sync {
    /// The table that holds it.
    const TABLE: &'static Table;

    /// The fields with which a damaged row can still be used, where going on without it would stall a worker.
    fn fallback_fields() -> Value {
        Value::Null
    }
}

/// A number as a key that sorts like it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HexKey(pub u64);

impl fmt::Display for HexKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<HexKey> for String {
    fn from(key: HexKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for HexKey {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

/// A handle on the store that reads and writes [`Stored`] types. It is cheap to clone.
#[derive(Clone)]
pub struct Db {
    /// The database, for rows without a type.
    pub store: Arc<dyn Store>,
    /// The clock, randomness and tasks.
    pub process: Arc<Process>,
    /// Is part of the keys of the rows that every cluster has, once we know ours.
    pub cluster: HexKey,
    /// The rows that could not be decoded.
    pub damage: Arc<Damage>,
    /// When a conditional put last came to an end, and why the latest since then did not.
    answered: Arc<Mutex<(Instant, Option<StoreError>)>>,
}

impl Db {
    /// It belongs to no cluster until [`Self::of`] names one.
    pub fn new(store: Arc<dyn Store>, process: Arc<Process>) -> Self {
        let answered = Arc::new(Mutex::new((Instant::now(), None)));
        Self { store, process, cluster: HexKey(0), damage: Arc::default(), answered }
    }

    /// Whether no conditional put has come to an end for some seconds.
    pub fn is_unavailable(&self) -> bool {
        self.answered.lock().0.elapsed() >= AWAY_AFTER
    }

    /// What to say while it is away.
    pub fn unavailable_error(&self) -> StoreError {
        let cause =
            self.answered.lock().1.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        StoreError::Unavailable(format!("it has taken no write for {AWAY_AFTER:?}{cause}"))
    }

    /// Runs `work`, but gives it up when the store is found to be away.
    pub async fn unless_unavailable<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, StoreError> {
        let away = async {
            while !self.is_unavailable() {
                let at = self.answered.lock().0 + AWAY_AFTER;
                sleep_until(at).await;
            }
        };
        tokio::select! {
            biased;
            () = away => Err(self.unavailable_error()),
            done = work => Ok(done),
        }
    }

    /// Decodes a row, if need be with its type's fallback fields.
    pub fn decode<T: Stored>(&self, mut row: Row) -> Result<T, StoreError> {
        self.damage.decode(&row).or_else(|bad| {
            let Value::Object(fallback_fields) = T::fallback_fields() else {
                return Err(bad.into());
            };
            row.extend(fallback_fields);
            from_row(&row).map_err(|_| bad.into())
        })
    }

    /// One row. A damaged one is an error, unless its type has fallback fields.
    pub async fn get<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
    ) -> Result<Option<T>, StoreError> {
        self.store.get(T::TABLE, partition, sort).await?.map(|row| self.decode(row)).transpose()
    }

    /// The same, but none if the row still has this request id.
    pub async fn get_unless<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
        known: &str,
    ) -> Result<Option<T>, StoreError> {
        let row = self.store.get(T::TABLE, partition, sort).await?;
        let is_news = |row: &Row| row.get(REQUEST_ID).and_then(Value::as_str) != Some(known);
        row.filter(is_news).map(|row| self.decode(row)).transpose()
    }

    /// Damaged rows are passed over, and do not count towards the limit.
    pub async fn range<T: Stored>(&self, mut range: Range) -> Result<Vec<T>, StoreError> {
        let mut all = Vec::new();
        loop {
            let rows = self.store.range(T::TABLE, range.clone()).await?;
            let is_last = rows.len() < range.limit as usize;
            range.after = rows.last().map(|row| T::TABLE.key_of(row).1.into());
            for value in rows.into_iter().filter_map(|row| self.decode(row).ok()) {
                all.push(value);
                range.limit = range.limit.saturating_sub(1);
            }
            if is_last || range.limit == 0 {
                return Ok(all);
            }
        }
    }

    /// The same where no row can be done without, so that a damaged one is an error.
    pub async fn whole_range<T: Stored>(&self, range: Range) -> Result<Vec<T>, StoreError> {
        self.store.range(T::TABLE, range).await?.into_iter().map(|row| self.decode(row)).collect()
    }

    /// Likewise all of a small partition, less the rows that need not be decoded since they are `known`.
    pub async fn all_but<T: Stored>(
        &self,
        partition: &str,
        known: impl Fn(&Row) -> bool,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.store.range(T::TABLE, Range::all(partition)).await?;
        rows.into_iter().filter(|row| !known(row)).map(|row| self.decode(row)).collect()
    }

    /// Damaged rows are passed over.
    pub async fn scan<T: Stored>(
        &self,
        segment: Segment,
        from: Option<String>,
    ) -> Result<(Vec<T>, Option<String>), StoreError> {
        let page = self.page(T::TABLE, segment, from).await?;
        Ok((page.rows.into_iter().filter_map(|row| self.decode(row).ok()).collect(), page.next))
    }

    /// Scans a whole segment, and hands each page to `take`. Damaged rows are passed over.
    pub async fn for_each_page<T: Stored, F>(
        &self,
        segment: Segment,
        take: impl Fn(Vec<T>) -> F,
    ) -> Result<(), StoreError>
    where
        F: Future<Output = Result<(), StoreError>>,
    {
        let mut from = Some(None);
        while let Some(token) = from {
            let (rows, next) = self.scan(segment, token).await?;
            take(rows).await?;
            from = next.map(Some);
        }
        Ok(())
    }

    /// A scan can take hours, so one page is worth many tries.
    pub async fn page(
        &self,
        table: &'static Table,
        segment: Segment,
        from: Option<String>,
    ) -> Result<Page, StoreError> {
        let mut retries = self.process.workers.retries("scan the store");
        let start = Instant::now();
        loop {
            match self.store.scan(table, segment, from.clone()).await {
                Err(error) if start.elapsed() < PAGE_TIMEOUT => retries.wait(&error).await,
                Err(error) => return Err(error),
                page => return retries.end(page),
            }
        }
    }

    /// Adds or replaces rows of a table that is not conditional. On failure, some may be written.
    pub async fn put<T: Stored>(&self, rows: &[T]) -> Result<(), StoreError> {
        self.store.put(T::TABLE, rows.iter().map(to_row).collect()).await
    }

    /// Removes a row of `T`'s table, if there is one.
    pub async fn delete<T: Stored>(&self, partition: &str, sort: &str) -> Result<(), StoreError> {
        self.store.delete(T::TABLE, partition, sort).await
    }

    /// Writes `value` if the row's request id is still `expected`. An error means that it did not,
    /// and false that the row holds something else now.
    ///
    /// After an unknown outcome this repeats the put for as long as the store stays away. A put
    /// that then fails against its own first try is told by the request id in the row.
    pub async fn compare_and_set<T: Stored>(
        &self,
        value: &T,
        expected: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.compare_and_set_row(T::TABLE, &|| to_row(value), expected).await
    }

    /// The same over the row that had the request id `previous`, which is empty if none was stored.
    pub async fn compare_and_set_over<T: Stored>(
        &self,
        value: &T,
        previous: &str,
    ) -> Result<bool, StoreError> {
        self.compare_and_set(value, (!previous.is_empty()).then_some(previous)).await
    }

    /// [`Self::compare_and_set`] without a type. `row` must return the same each time.
    pub async fn compare_and_set_row(
        &self,
        table: &'static Table,
        row: &(dyn Fn() -> Row + Sync),
        expected: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.settle(table, row, expected, self.store.put_if(table, row(), expected).await).await
    }

    /// [`Self::compare_and_set`] for each, where there must be no row yet.
    pub async fn insert_all<T: Stored>(&self, values: &[T]) -> Vec<Result<bool, StoreError>> {
        let puts =
            self.store.put_all_if_absent(T::TABLE, values.iter().map(to_row).collect()).await;
        if !puts.is_empty() && puts.iter().all(|put| matches!(put, Ok(Outcome::Applied))) {
            *self.answered.lock() = (Instant::now(), None);
            return vec![Ok(true); puts.len()];
        }
        let mut settled = Vec::with_capacity(puts.len());
        for (value, put) in values.iter().zip(puts) {
            settled.push(async move { self.settle(T::TABLE, &|| to_row(value), None, put).await });
        }
        join_all(settled).await
    }

    /// Brings a conditional put to its end, from the outcome of its first try.
    async fn settle(
        &self,
        table: &'static Table,
        row: &(dyn Fn() -> Row + Sync),
        expected: Option<&str>,
        mut put: Result<Outcome, StoreError>,
    ) -> Result<bool, StoreError> {
        let (mut retries, mut unknown) = (self.process.workers.retries("finish a write"), false);
        loop {
            let settled = match put {
                Ok(Outcome::Applied) => Ok(true),
                Ok(Outcome::Conflict) => self.holds(table, &row()).await,
                Ok(Outcome::Unknown) => {
                    unknown = true;
                    Err(StoreError::unknown_outcome())
                }
                Err(failure) => Err(failure),
            };
            match settled {
                Ok(applied) => {
                    *self.answered.lock() = (Instant::now(), None);
                    return retries.end(Ok(applied));
                }
                Err(failure) => {
                    self.answered.lock().1 = Some(failure.clone());
                    if !unknown {
                        return Err(failure);
                    }
                    retries.wait(&failure).await;
                    put = self.store.put_if(table, row(), expected).await;
                }
            }
        }
    }

    async fn holds(&self, table: &'static Table, row: &Row) -> Result<bool, StoreError> {
        let (partition, sort) = table.key_of(row);
        let held = self.store.get(table, partition, sort).await?;
        Ok(held.is_some_and(|held| held.get(REQUEST_ID) == row.get(REQUEST_ID)))
    }

    /// The same store, for the rows of the cluster with this key.
    pub fn of(&self, cluster: HexKey) -> Self {
        Self { cluster, ..self.clone() }
    }
}

/// Runs many calls to the store, a few at a time, and keeps their order.
pub fn try_join_bounded<T, E, F: Future<Output = Result<T, E>>>(
    calls: impl Iterator<Item = F>,
) -> TryCollect<Buffered<Iter<std::vec::IntoIter<F>>>, Vec<T>> {
    const AT_ONCE: usize = 32;
    stream::iter(Vec::from_iter(calls)).buffered(AT_ONCE).try_collect()
}

/// For `#[serde(with)]`: a large field as the text of its JSON, which spares a tree of values.
pub mod as_text {
    use serde::de::{self, DeserializeOwned};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

    /// Writes `value` as a string of JSON.
    pub fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    /// Parses a string of JSON.
    pub fn deserialize<'a, D: Deserializer<'a>, T: DeserializeOwned>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

/// The length of `value` as JSON.
pub fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// The same for a string, with a comma, and without writing it.
pub fn text_bytes(text: &str) -> usize {
    // Most texts have none, which a loop without branches finds out many bytes at a time.
    let is_escaped = |byte| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    if text.bytes().fold(0, |any, byte| any | u8::from(is_escaped(byte))) == 0 {
        return text.len() + 3;
    }
    let escaped = |byte| if byte < 0x20 { 6 } else { 1 + usize::from(is_escaped(byte)) };
    text.bytes().map(escaped).sum::<usize>() + 3
}

/// The fields of `value`, less those that are null. Panics if it is no struct of plain data.
pub fn to_row<T: Stored>(value: &T) -> Row {
    let Ok(row) = value.serialize(Row::default()) else {
        unreachable!("a stored type is a struct of plain data");
    };
    debug_assert!(row.iter().all(|(name, _)| T::TABLE.columns().any(|(column, _)| column == name)));
    row
}
