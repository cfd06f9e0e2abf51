//! The store, with typed rows, and with every conditional put brought to a known end.

use std::sync::Arc;
use std::time::Duration;

use atalho_store::{Outcome, REQUEST_ID, Range, Row, Segment, Store, StoreError, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A type whose serialized fields are those of a table.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const TABLE: &'static Table;
}

#[derive(Clone)]
pub(crate) struct Db(pub(crate) Arc<dyn Store>);

impl Db {
    pub(crate) async fn get<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
    ) -> Result<Option<T>, StoreError> {
        self.0.get(T::TABLE, partition, sort).await?.map(from_row).transpose()
    }

    pub(crate) async fn range<T: Stored>(&self, range: Range) -> Result<Vec<T>, StoreError> {
        self.0.range(T::TABLE, range).await?.into_iter().map(from_row).collect()
    }

    pub(crate) async fn scan<T: Stored>(
        &self,
        segment: Segment,
        from: Option<String>,
    ) -> Result<(Vec<T>, Option<String>), StoreError> {
        let page = self.0.scan(T::TABLE, segment, from).await?;
        Ok((page.rows.into_iter().map(from_row).collect::<Result<_, _>>()?, page.next))
    }

    pub(crate) async fn put<T: Stored>(&self, rows: &[T]) -> Result<(), StoreError> {
        self.0.put(T::TABLE, rows.iter().map(to_row).collect()).await
    }

    pub(crate) async fn delete<T: Stored>(
        &self,
        partition: &str,
        sort: &str,
    ) -> Result<(), StoreError> {
        self.0.delete(T::TABLE, partition, sort).await
    }

    /// Writes `value` if the row's request id is still `expected`, and says whether it did. An
    /// error means that it did not.
    ///
    /// After an unknown outcome this repeats the put for as long as the store stays away. A put
    /// that then fails against its own first try is told by the request id in the row.
    pub(crate) async fn swap<T: Stored>(
        &self,
        value: &T,
        expected: Option<&str>,
    ) -> Result<bool, StoreError> {
        let mut backoff = Backoff::default();
        let mut unknown = false;
        loop {
            let failure = match self.0.put_if(T::TABLE, to_row(value), expected).await {
                Ok(Outcome::Applied) => return Ok(true),
                Ok(Outcome::Conflict) => match self.holds(T::TABLE, &to_row(value)).await {
                    Ok(ours) => return Ok(ours),
                    Err(failure) => Some(failure),
                },
                Ok(Outcome::Unknown) => None,
                Err(failure) => Some(failure),
            };
            match failure {
                Some(failure) if !unknown => return Err(failure),
                _ => unknown = true,
            }
            backoff.wait().await;
        }
    }

    async fn holds(&self, table: &'static Table, row: &Row) -> Result<bool, StoreError> {
        let (partition, sort) = table.key_of(row);
        let held = self.0.get(table, partition, sort).await?;
        Ok(held.is_some_and(|held| held.get(REQUEST_ID) == row.get(REQUEST_ID)))
    }
}

fn to_row<T: Stored>(value: &T) -> Row {
    let Ok(Value::Object(mut row)) = serde_json::to_value(value) else {
        unreachable!("a stored type is a struct of plain data");
    };
    row.retain(|_, value| !value.is_null());
    debug_assert!(row.keys().all(|name| T::TABLE.columns().any(|(column, _)| column == name)));
    row
}

fn from_row<T: Stored>(row: Row) -> Result<T, StoreError> {
    let key = format!("{:?}", T::TABLE.key_of(&row));
    let malformed =
        |cause| StoreError(format!("row {key} of {} is malformed: {cause}", T::TABLE.name));
    serde_json::from_value(Value::Object(row)).map_err(malformed)
}

/// A name for one write, which no other write has.
pub(crate) fn request_id() -> String {
    format!("{:024x}", rand::random::<u128>() >> 32)
}

/// Waits that double from 10 ms to a second.
#[derive(Default)]
pub(crate) struct Backoff(u32);

impl Backoff {
    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(Duration::from_millis(10 << self.0).min(Duration::from_secs(1))).await;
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
