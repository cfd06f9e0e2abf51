//! What atalho asks of a database: rows under a table, a partition and a sort key.
//!
//! A store knows no rule about links. It has no transactions either, so that SQLite, DynamoDB and
//! CQL can all be one. What it must do is pinned down by the `conformance` module.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::row::Row;

/// Of a call for many rows, where a store makes a request for each.
const REQUESTS_AT_ONCE: usize = 256;

/// In a conditional table, the text field that names the write which left the row as it is.
pub const REQUEST_ID: &str = "request_id";
/// In a table that declares it, the second since 1970 after which the store may drop the row.
pub const PURGE_AT: &str = "purge_at";

/// A table's declaration. An operator sees these names in the database's own tools.
#[derive(Debug)]
pub struct Table {
    /// Its name.
    pub name: &'static str,
    /// How it is written.
    pub writes: Writes,
    /// The text field that groups rows.
    pub partition: &'static str,
    /// The text field that orders the rows of a partition, by their bytes.
    pub sort: &'static str,
    /// The other fields.
    pub fields: &'static [(&'static str, Kind)],
}

/// How a table is written. Each row has one region that writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// By [`Store::put`].
    Plain,
    /// By [`Store::put_if`], and each partition by one region.
    Conditional,
    /// By [`Store::put_if`], and one partition can have rows of every region.
    ConditionalInEveryRegion,
}

/// What the region of a process is to the partitions that it shares with other regions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RegionRole {
    /// The cluster's first.
    #[default]
    Founder,
    /// Any other.
    Member,
    /// Any other, while one of its control planes is of release 0.1, which writes as a founder does.
    MemberBeingUpgraded,
}

impl Table {
    /// Whether it is written by [`Store::put_if`], and so never by [`Store::put`].
    pub fn is_conditional(&self) -> bool {
        self.writes != Writes::Plain
    }

    /// Every field, the two keys first.
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, Kind)> {
        let keys = [(self.partition, Kind::Text), (self.sort, Kind::Text)];
        keys.into_iter().chain(self.fields.iter().copied())
    }

    /// The partition and the sort key of `row`.
    pub fn key_of<'a>(&self, row: &'a Row) -> (&'a str, &'a str) {
        let text = |field| row.get(field).and_then(|value| value.as_str()).unwrap_or_default();
        (text(self.partition), text(self.sort))
    }

    /// `rows` in the order of their keys, each key once, as a database's batches need them.
    pub fn last_of_each_key(&self, mut rows: Vec<Row>) -> Vec<Row> {
        rows.reverse();
        rows.sort_by(|a, b| self.key_of(a).cmp(&self.key_of(b)));
        rows.dedup_by(|a, b| self.key_of(a) == self.key_of(b));
        rows
    }

    /// Whether each field of `row` holds its [`Kind`], so that any store can take it.
    pub fn fits(&self, row: &Row) -> bool {
        self.columns().all(|(field, kind)| match (row.get(field), kind) {
            (None, _) | (_, Kind::Json) => true,
            (Some(value), Kind::Text) => value.is_string(),
            (Some(value), Kind::Integer) => value.is_i64(),
            (Some(value), Kind::Boolean) => value.is_boolean(),
            (Some(value), Kind::Bytes) => bytes_in(value).is_some(),
        })
    }
}

/// What the text of a [`Kind::Json`] field holds. Text that is no JSON stays text, so that one
/// damaged row fails whoever decodes it, and not the read of all those around it.
pub fn json_field(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// What a row has for a [`Kind::Bytes`] field.
pub fn bytes_field(bytes: &[u8]) -> serde_json::Value {
    BASE64_STANDARD.encode(bytes).into()
}

/// The inverse of [`bytes_field`].
pub fn bytes_in(field: &serde_json::Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(field.as_str()?).ok()
}

/// The type of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A string.
    Text,
    /// A number that fits an `i64`.
    Integer,
    /// True or false.
    Boolean,
    /// Any JSON value, kept as its text.
    Json,
    /// Any bytes. A row has them as base64, and a store as they are.
    Bytes,
}

/// How a conditional put ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The row is written, durably.
    Applied,
    /// The condition did not hold, and nothing changed.
    Conflict,
    /// It may have been written, and may yet be. The store never retries by itself.
    Unknown,
}

/// Some rows of one partition, in order.
#[derive(Clone, Debug)]
pub struct Range {
    /// The partition.
    pub partition: String,
    /// Only rows that come after this sort key, in the order asked for.
    pub after: Option<String>,
    /// Highest sort key first.
    pub descending: bool,
    /// Fewer rows come back only if there are no more.
    pub limit: u32,
}

impl Range {
    /// All of a partition that is known to be small.
    pub fn all(partition: impl Into<String>) -> Self {
        Self { partition: partition.into(), after: None, descending: false, limit: u32::MAX }
    }
}

/// One of `count` parts of a table, which can be scanned side by side.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Which part, from zero.
    pub index: u32,
    /// How many parts.
    pub count: u32,
}

/// A step of a scan.
#[derive(Debug)]
pub struct Page {
    /// In no particular order, and perhaps none.
    pub rows: Vec<Row>,
    /// Where to go on, unless the segment is finished.
    pub next: Option<String>,
}

/// Why something could not be read from the store, or written to it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The store is away, full or busy, and the same call may work later. A conditional put that
    /// fails so was not applied.
    #[error("{0}")]
    Unavailable(String),
    /// The store works, but one of its rows makes no sense. Trying again will not help.
    #[error(transparent)]
    BadRow(#[from] Box<BadRow>),
}

impl StoreError {
    /// For a write that may or may not have been applied.
    pub fn unknown_outcome() -> Self {
        Self::Unavailable("the store cannot say whether it took a write".into())
    }
}

/// A row that cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("row ({partition:?}, {sort:?}) of the table {table} is damaged: {cause}")]
#[allow(missing_docs, reason = "the message says what the fields are")]
pub struct BadRow {
    pub table: &'static str,
    pub partition: String,
    pub sort: String,
    pub cause: String,
}

/// A database. A read sees every write that has returned, and a write is durable when it returns.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Names the part of a replicated store that this one talks to. Reads see its writes, and
    /// conditional puts hold within it. Other sites get its rows later, the last writer winning.
    fn site(&self) -> Option<String> {
        None
    }

    /// For a store whose conditional puts are safe from those of another site only in another
    /// partition. It may change at any time, and need not in all of a region's processes at once.
    fn set_region_role(&self, _role: RegionRole) {}

    /// Creates the tables and fields that are missing.
    async fn prepare(&self, tables: &[&'static Table]) -> Result<(), StoreError>;

    /// One row.
    async fn get(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<Option<Row>, StoreError>;

    /// The rows of several different partitions, in any order. None has a sort key but one of `sorts`.
    async fn get_all(
        &self,
        table: &'static Table,
        partitions: Vec<String>,
        _sorts: &[String],
    ) -> Result<Vec<Row>, StoreError> {
        let reads =
            Vec::from_iter(partitions.into_iter().map(|name| self.range(table, Range::all(name))));
        stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_concat().await
    }

    /// Replaces the whole row if its [`REQUEST_ID`] is `expected`, or adds it if that is `None`
    /// and there is no such row.
    async fn put_if(
        &self,
        table: &'static Table,
        row: Row,
        expected: Option<&str>,
    ) -> Result<Outcome, StoreError>;

    /// [`Self::put_if`] for each of several rows, on the condition that there is none.
    async fn put_all_if_absent(
        &self,
        table: &'static Table,
        rows: Vec<Row>,
    ) -> Vec<Result<Outcome, StoreError>> {
        let puts = Vec::from_iter(rows.into_iter().map(|row| self.put_if(table, row, None)));
        stream::iter(puts).buffered(REQUESTS_AT_ONCE).collect().await
    }

    /// Replaces a row of a conditional table that its writer never changes, unless it is gone. The
    /// [`REQUEST_ID`] stays. Any region may do it.
    async fn amend(&self, table: &'static Table, row: Row) -> Result<(), StoreError> {
        let request_id = row.get(REQUEST_ID).and_then(|id| id.as_str()).unwrap_or_default();
        match self.put_if(table, row.clone(), Some(request_id)).await? {
            Outcome::Applied | Outcome::Conflict => Ok(()),
            Outcome::Unknown => Err(StoreError::unknown_outcome()),
        }
    }

    /// Adds or replaces whole rows. On failure, some may have been written.
    async fn put(&self, table: &'static Table, rows: Vec<Row>) -> Result<(), StoreError>;

    /// Removes a row, if there is one.
    async fn delete(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<(), StoreError>;

    /// Rows of one partition.
    async fn range(&self, table: &'static Table, range: Range) -> Result<Vec<Row>, StoreError>;

    /// The next rows of a segment. A row that is there throughout a scan is seen at least once.
    async fn scan(
        &self,
        table: &'static Table,
        segment: Segment,
        from: Option<String>,
    ) -> Result<Page, StoreError>;

    /// Drops some of the rows whose [`PURGE_AT`] is before `second`, where the store does not do that
    /// by a clock of its own, and gives free space back. Says whether there may be more to do.
    async fn purge(&self, _tables: &[&'static Table], _second: u64) -> Result<bool, StoreError> {
        Ok(false)
    }

    /// Overwrites what is left of deleted and replaced rows, if the store's files are ours to see to.
    async fn overwrite_deleted(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
