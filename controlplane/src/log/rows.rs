//! The log's three tables: entries, writers and floors.

use std::collections::BTreeSet;

use atalho_link::Timestamp;
use atalho_snapshot::{Cursor, Delta, WriterId};
use atalho_store::{Kind, REQUEST_ID, Range, StoreError, Table};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Position;
use crate::db::{Db, Stored, request_id};
use crate::leases::NodeId;
use crate::record::Record;

/// Entries in one partition, so that no partition grows or stays hot.
const PARTITION_ENTRIES: u64 = 256;
/// Entries read at a time: at most 8 MiB.
const READ_ENTRIES: u32 = 32;

/// A writer's id as a key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct WriterKey(pub(crate) WriterId);

impl From<WriterKey> for String {
    fn from(key: WriterKey) -> Self {
        key.0.to_string()
    }
}

impl TryFrom<String> for WriterKey {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(|id| Self(WriterId(id)))
    }
}

/// A number as a key that sorts like it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct SequenceKey(pub(crate) u64);

impl From<SequenceKey> for String {
    fn from(key: SequenceKey) -> Self {
        format!("{:016}", key.0)
    }
}

impl TryFrom<String> for SequenceKey {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// A conditional put that is about to be tried, whole, so that someone else can try it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) record: Record,
    pub(crate) expected: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EntryRow {
    run: String,
    pub(crate) sequence: SequenceKey,
    request_id: String,
    pub(crate) written_at: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) links: Vec<Record>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) intents: Vec<Intent>,
    /// Every intent before this entry number has been carried through, and its outcome logged.
    pub(crate) oldest_open: u64,
    /// Someone else wrote this entry, to end the log. Its writer's next append fails against it.
    pub(crate) seal: bool,
}

impl Stored for EntryRow {
    const TABLE: &'static Table = &Table {
        name: "log_entries",
        conditional: true,
        partition: "run",
        sort: "sequence",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("written_at", Kind::Integer),
            ("links", Kind::Json),
            ("intents", Kind::Json),
            ("oldest_open", Kind::Integer),
            ("seal", Kind::Boolean),
        ],
    };
}

impl EntryRow {
    pub(super) fn empty(position: Position, oldest_open: u64) -> Self {
        Self {
            run: partition_of(position),
            sequence: SequenceKey(position.sequence),
            request_id: request_id(),
            written_at: Timestamp::now().millis(),
            links: Vec::new(),
            intents: Vec::new(),
            oldest_open,
            seal: false,
        }
    }

    pub(super) async fn get(db: &Db, position: Position) -> Result<Option<Self>, StoreError> {
        db.get(&partition_of(position), &String::from(SequenceKey(position.sequence))).await
    }

    pub(super) async fn delete(db: &Db, position: Position) -> Result<(), StoreError> {
        db.delete::<Self>(&partition_of(position), &String::from(SequenceKey(position.sequence)))
            .await
    }

    /// Some entries from `first` on, without a gap. None if `first` is not there.
    pub(super) async fn run_from(db: &Db, first: Position) -> Result<Vec<Self>, StoreError> {
        let after = Some(SequenceKey(first.sequence.saturating_sub(1)).into());
        let range = Range { after, limit: READ_ENTRIES, ..Range::all(partition_of(first)) };
        let numbered = db.range::<Self>(range).await?.into_iter().zip(first.sequence..);
        Ok(numbered
            .map_while(|(entry, expected)| (entry.sequence.0 == expected).then_some(entry))
            .collect())
    }

    /// What nodes get of this entry.
    pub(super) fn delta(&self, writer: WriterId) -> Bytes {
        let links = self.links.iter().map(|record| record.link.clone()).collect();
        Delta { writer, sequence: self.sequence.0, links }.encode().into()
    }
}

fn partition_of(position: Position) -> String {
    format!("{}/{}", position.writer, position.sequence / PARTITION_ENTRIES)
}

/// A writer's heartbeat, or after its death the end of its log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WriterRow {
    pub(super) list: String,
    pub(super) writer_id: WriterKey,
    pub(super) request_id: String,
    pub(super) region: String,
    /// After this it may be taken for dead, and every lease that it granted has lapsed.
    pub(super) alive_until: u64,
    /// Its log has at least this many entries; once sealed, exactly this many.
    pub(super) last_sequence: u64,
    /// Its log is ended, and its intents are recovered.
    pub(super) sealed: bool,
    /// The nodes that may hold a lease from it, and what all of them are serving.
    pub(super) leased_nodes: BTreeSet<NodeId>,
    pub(super) serving: Cursor,
}

impl WriterRow {
    pub(super) const PARTITION: &str = "writers";
}

impl Stored for WriterRow {
    const TABLE: &'static Table = &Table {
        name: "log_writers",
        conditional: true,
        partition: "list",
        sort: "writer_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("region", Kind::Text),
            ("alive_until", Kind::Integer),
            ("last_sequence", Kind::Integer),
            ("sealed", Kind::Boolean),
            ("leased_nodes", Kind::Json),
            ("serving", Kind::Json),
        ],
    };
}

/// How much of a writer's log has been trimmed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FloorRow {
    pub(super) list: String,
    pub(super) writer_id: WriterKey,
    pub(super) request_id: String,
    /// No reader may count on the entries up to this one.
    pub(super) sequence: u64,
    /// The entries up to this one are really gone.
    pub(super) removed: u64,
}

impl FloorRow {
    pub(super) const PARTITION: &str = "floors";
}

impl Stored for FloorRow {
    const TABLE: &'static Table = &Table {
        name: "log_floors",
        conditional: true,
        partition: "list",
        sort: "writer_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("sequence", Kind::Integer),
            ("removed", Kind::Integer),
        ],
    };
}
