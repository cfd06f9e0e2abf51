//! An entry of a log, in the store and in memory.

use std::sync::Arc;

use atalho_link::Timestamp;
use atalho_snapshot::{Delta, WriterId};
use atalho_store::{Kind, REQUEST_ID, Range, StoreError, Table};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::db::{Db, Numeral, Stored, as_text, json_bytes};
use crate::policy::Policy;
use crate::record::Record;
use crate::trail::Event;

/// Entries in one partition, so that no partition grows or stays hot.
pub(super) const PARTITION_ENTRIES: u64 = 256;
/// Entries read at a time: at most 12 MiB.
const READ_ENTRIES: u32 = 32;

/// An entry's place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) writer: WriterId,
    pub(crate) sequence: u64,
}

impl Position {
    fn partition(self) -> String {
        format!("{}/{}", self.writer, self.sequence / PARTITION_ENTRIES)
    }

    fn sort(self) -> String {
        Numeral(self.sequence).into()
    }
}

/// A conditional put that is about to be tried, whole, so that someone else can try it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) record: Record,
    pub(crate) expected: Option<String>,
    /// To be logged with the link, if the put is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) event: Option<Event>,
}

/// What an entry holds some of.
#[derive(Clone)]
pub(crate) enum Item {
    Link(Record),
    Intent(Box<Intent>),
    Policy(Policy),
    Event(Event),
}

impl Item {
    /// At least the bytes that it takes as JSON.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Link(record) => record.weight(),
            Self::Intent(intent) => intent.weight(),
            Self::Policy(policy) => json_bytes(policy),
            Self::Event(event) => event.weight(),
        }
    }
}

impl Intent {
    fn weight(&self) -> usize {
        self.record.weight() + self.event.as_ref().map_or(0, Event::weight)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EntryRow {
    run: String,
    pub(crate) sequence: Numeral,
    request_id: String,
    pub(crate) written_at: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "as_text")]
    pub(crate) links: Vec<Record>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "as_text")]
    pub(crate) intents: Vec<Intent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) policies: Vec<Policy>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) events: Vec<Event>,
    /// This entry ends the log. Its writer's next append fails against it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) seal: bool,
    /// It stands in for one that cannot be read.
    #[serde(default, skip_serializing)]
    pub(super) is_damaged: bool,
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
            ("links", Kind::Text),
            ("intents", Kind::Text),
            ("policies", Kind::Json),
            ("events", Kind::Json),
            ("seal", Kind::Boolean),
        ],
    };

    fn stand_ins() -> serde_json::Value {
        serde_json::json!({"written_at": 0, "links": "[]", "intents": "[]", "policies": [], "events": [], "is_damaged": true})
    }
}

impl EntryRow {
    pub(super) fn empty(db: &Db, position: Position) -> Self {
        Self {
            run: position.partition(),
            sequence: Numeral(position.sequence),
            request_id: db.process.request_id(),
            written_at: db.process.now(),
            links: Vec::new(),
            intents: Vec::new(),
            policies: Vec::new(),
            events: Vec::new(),
            seal: false,
            is_damaged: false,
        }
    }

    pub(super) fn push(&mut self, item: Item) {
        match item {
            Item::Link(record) => self.links.push(record),
            Item::Intent(intent) => self.intents.push(*intent),
            Item::Policy(policy) => self.policies.push(policy),
            Item::Event(event) => self.events.push(event),
        }
    }

    /// Stores it again, less what has been taken out of it. An entry that has been trimmed stays gone.
    pub(crate) async fn rewrite(&self, db: &Db) -> Result<(), StoreError> {
        db.swap(self, Some(&self.request_id)).await.map(drop)
    }

    pub(crate) async fn get(db: &Db, position: Position) -> Result<Option<Self>, StoreError> {
        db.get(&position.partition(), &position.sort()).await
    }

    pub(super) async fn delete(db: &Db, position: Position) -> Result<(), StoreError> {
        db.delete::<Self>(&position.partition(), &position.sort()).await
    }

    /// Some entries from `first` on, without a gap. None if `first` is not there.
    pub(super) async fn run_from(db: &Db, first: Position) -> Result<Vec<Self>, StoreError> {
        let after = Some(Position { sequence: first.sequence.saturating_sub(1), ..first }.sort());
        let range = Range { after, limit: READ_ENTRIES, ..Range::all(first.partition()) };
        let numbered = db.range::<Self>(range).await?.into_iter().zip(first.sequence..);
        Ok(numbered
            .map_while(|(entry, expected)| (entry.sequence.0 == expected).then_some(entry))
            .collect())
    }
}

pub(crate) struct Entry {
    pub(crate) position: Position,
    pub(crate) row: EntryRow,
    /// What nodes get of it.
    pub(super) delta: Bytes,
    /// About what it takes of memory, and at least what it takes as JSON.
    pub(super) bytes: usize,
    /// When we got it.
    pub(crate) since: Instant,
}

impl Entry {
    pub(crate) fn new(writer: WriterId, mut row: EntryRow) -> Arc<Self> {
        // A list that has grown to one item has room for four, which `bytes` would not count.
        row.links.shrink_to_fit();
        row.intents.shrink_to_fit();
        row.policies.shrink_to_fit();
        row.events.shrink_to_fit();
        let sequence = row.sequence.0;
        let links = row.links.iter().map(|record| record.link.clone()).collect();
        let rules = row.policies.iter().filter_map(Policy::rule).collect();
        let delta = Bytes::from(Delta { writer, sequence, links, rules }.encode());
        let weights = (row.links.iter().map(Record::weight))
            .chain(row.intents.iter().map(Intent::weight))
            .chain(row.policies.iter().map(json_bytes))
            .chain(row.events.iter().map(Event::weight));
        let bytes = size_of::<Self>() + delta.len() + weights.sum::<usize>();
        let position = Position { writer, sequence };
        Arc::new(Self { position, row, delta, bytes, since: Instant::now() })
    }
}
