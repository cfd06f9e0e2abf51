//! The store, with typed rows, and with every conditional put brought to a known end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use atalho_store::{Outcome, Page, REQUEST_ID, Range, Row, Segment, Store, StoreError, Table};
use futures_util::stream::{self, Buffered, Iter, StreamExt, TryCollect, TryStreamExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::process::Process;

/// Heartbeats try every second, so a store that has answered no put for this long is away.
const AWAY_AFTER: Duration = Duration::from_secs(3);
const PAGE_PATIENCE: Duration = Duration::from_secs(120);

/// A type whose serialized fields are those of a table.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const TABLE: &'static Table;
}

/// A number as a key that sorts like it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Numeral(pub(crate) u64);

impl fmt::Display for Numeral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Numeral> for String {
    fn from(key: Numeral) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Numeral {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

#[derive(Clone)]
pub(crate) struct Db {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) process: Arc<Process>,
    /// Is part of the keys of the rows that every cluster has, once we know ours.
    pub(crate) cluster: Numeral,
    answered_at: Arc<Mutex<Instant>>,
}

impl Db {
    pub(crate) fn new(store: Arc<dyn Store>, process: Arc<Process>) -> Self {
        Self { store, process, cluster: Numeral(0), answered_at: Arc::new(Instant::now().into()) }
    }

    pub(crate) fn is_away(&self) -> bool {
        self.answered_at.lock().elapsed() >= AWAY_AFTER
    }

    /// Runs `work`, but gives it up when the store is found to be away.
    pub(crate) async fn unless_away<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, StoreError> {
        let away = async {
            while !self.is_away() {
                let at = *self.answered_at.lock() + AWAY_AFTER;
                sleep_until(at).await;
            }
        };
        tokio::select! {
            biased;
            () = away => Err(StoreError(format!("it has taken no write for {AWAY_AFTER:?}"))),
            done = work => Ok(done),
        }
    }

    pub(crate) async fn get<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
    ) -> Result<Option<T>, StoreError> {
        self.store.get(T::TABLE, partition, sort).await?.map(from_row).transpose()
    }

    /// The same, but none if the row still has this request id.
    pub(crate) async fn get_unless<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
        known: &str,
    ) -> Result<Option<T>, StoreError> {
        let row = self.store.get(T::TABLE, partition, sort).await?;
        let is_news = |row: &Row| row.get(REQUEST_ID).and_then(Value::as_str) != Some(known);
        row.filter(is_news).map(from_row).transpose()
    }

    pub(crate) async fn range<T: Stored>(&self, range: Range) -> Result<Vec<T>, StoreError> {
        self.store.range(T::TABLE, range).await?.into_iter().map(from_row).collect()
    }

    /// All of a small partition, less the rows that need not be decoded since they are `known`.
    pub(crate) async fn all_but<T: Stored>(
        &self,
        partition: &str,
        known: impl Fn(&Row) -> bool,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.store.range(T::TABLE, Range::all(partition)).await?;
        rows.into_iter().filter(|row| !known(row)).map(from_row).collect()
    }

    pub(crate) async fn scan<T: Stored>(
        &self,
        segment: Segment,
        from: Option<String>,
    ) -> Result<(Vec<T>, Option<String>), StoreError> {
        let page = self.page(T::TABLE, segment, from).await?;
        Ok((page.rows.into_iter().map(from_row).collect::<Result<_, _>>()?, page.next))
    }

    /// A scan can take hours, so one page is worth many tries.
    pub(crate) async fn page(
        &self,
        table: &'static Table,
        segment: Segment,
        from: Option<String>,
    ) -> Result<Page, StoreError> {
        let mut backoff = Backoff::default();
        let start = Instant::now();
        loop {
            match self.store.scan(table, segment, from.clone()).await {
                Err(_) if start.elapsed() < PAGE_PATIENCE => backoff.wait().await,
                page => return page,
            }
        }
    }

    pub(crate) async fn put<T: Stored>(&self, rows: &[T]) -> Result<(), StoreError> {
        self.store.put(T::TABLE, rows.iter().map(to_row).collect()).await
    }

    pub(crate) async fn delete<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
    ) -> Result<(), StoreError> {
        self.store.delete(T::TABLE, partition, sort).await
    }

    /// Writes `value` if the row's request id is still `expected`. An error means that it did not,
    /// and false that the row holds something else now.
    ///
    /// After an unknown outcome this repeats the put for as long as the store stays away. A put
    /// that then fails against its own first try is told by the request id in the row.
    pub(crate) async fn swap<T: Stored>(
        &self,
        value: &T,
        expected: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.swap_row(T::TABLE, || to_row(value), expected).await
    }

    /// The same over the row that had the request id `previous`, which is empty if none was stored.
    pub(crate) async fn swap_over<T: Stored>(
        &self,
        value: &T,
        previous: &str,
    ) -> Result<bool, StoreError> {
        self.swap(value, (!previous.is_empty()).then_some(previous)).await
    }

    pub(crate) async fn swap_row(
        &self,
        table: &'static Table,
        row: impl Fn() -> Row,
        expected: Option<&str>,
    ) -> Result<bool, StoreError> {
        let (mut backoff, mut unknown) = (Backoff::default(), false);
        loop {
            let settled = match self.store.put_if(table, row(), expected).await {
                Ok(Outcome::Applied) => Ok(true),
                Ok(Outcome::Conflict) => self.holds(table, &row()).await,
                Ok(Outcome::Unknown) => {
                    unknown = true;
                    backoff.wait().await;
                    continue;
                }
                Err(failure) => Err(failure),
            };
            match settled {
                Ok(_) => *self.answered_at.lock() = Instant::now(),
                Err(_) if unknown => {
                    backoff.wait().await;
                    continue;
                }
                Err(_) => {}
            }
            return settled;
        }
    }

    async fn holds(&self, table: &'static Table, row: &Row) -> Result<bool, StoreError> {
        let (partition, sort) = table.key_of(row);
        let held = self.store.get(table, partition, sort).await?;
        Ok(held.is_some_and(|held| held.get(REQUEST_ID) == row.get(REQUEST_ID)))
    }
}

/// Runs many calls to the store, a few at a time, and keeps their order.
pub(crate) fn all<T, E, F: Future<Output = Result<T, E>>>(
    calls: impl Iterator<Item = F>,
) -> TryCollect<Buffered<Iter<std::vec::IntoIter<F>>>, Vec<T>> {
    const AT_ONCE: usize = 32;
    stream::iter(Vec::from_iter(calls)).buffered(AT_ONCE).try_collect()
}

/// For `#[serde(with)]`: a large field as the text of its JSON, which spares a tree of values.
pub(crate) mod as_text {
    use serde::de::{self, DeserializeOwned};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

    pub(crate) fn serialize<S: Serializer>(
        value: &impl Serialize,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>, T: DeserializeOwned>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

/// The length of `value` as JSON.
pub(crate) fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// The same for a string, with a comma, and without writing it.
pub(crate) fn text_bytes(text: &str) -> usize {
    let escaped = |byte| match byte {
        b'"' | b'\\' => 2,
        ..0x20 => 6,
        _ => 1,
    };
    text.bytes().map(escaped).sum::<usize>() + 3
}

pub(crate) fn to_row<T: Stored>(value: &T) -> Row {
    let Ok(Value::Object(mut row)) = serde_json::to_value(value) else {
        unreachable!("a stored type is a struct of plain data");
    };
    row.retain(|_, value| !value.is_null());
    debug_assert!(row.keys().all(|name| T::TABLE.columns().any(|(column, _)| column == name)));
    row
}

pub(crate) fn from_row<T: Stored>(row: Row) -> Result<T, StoreError> {
    let row = Value::Object(row);
    T::deserialize(&row).map_err(|cause| {
        let Table { name, partition, sort, .. } = T::TABLE;
        StoreError(format!(
            "row ({}, {}) of {name} is malformed: {cause}",
            row[partition], row[sort]
        ))
    })
}

/// Waits that double from 10 ms to a second.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    async fn wait(&mut self) {
        sleep(Duration::from_millis(10 << self.0).min(Duration::from_secs(1))).await;
        self.0 = (self.0 + 1).min(7);
    }
}

/// Repeats a step that must not be given up, until the store is back.
pub(crate) async fn insist<T, F>(mut step: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut backoff = Backoff::default();
    loop {
        match step().await {
            Ok(value) => return value,
            Err(_) => backoff.wait().await,
        }
    }
}
