//! An entry of the change log, as the store holds it and peers send it.

use atalho_link::Timestamp;
use atalho_snapshot::WriterId;
use atalho_store::{HexKey, Kind, Process, REQUEST_ID, Stored, Table, as_text, json_bytes};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::policy::Policy;
use crate::record::Record;

/// Entries in one partition, so that no partition grows or stays hot.
pub const PARTITION_ENTRIES: u64 = 256;

/// An entry's place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub writer: WriterId,
    pub sequence: u64,
}

impl Position {
    pub fn partition(self) -> String {
        format!("{}/{}", self.writer, self.sequence / PARTITION_ENTRIES)
    }

    pub fn sort(self) -> String {
        HexKey(self.sequence).into()
    }
}

/// A conditional put that is about to be tried, whole, so that someone else can try it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub record: Record,
    pub expected: Option<String>,
    /// To be logged with the link, if the put is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Event>,
}

impl Intent {
    pub fn weight(&self) -> usize {
        self.record.weight() + self.event.as_ref().map_or(0, Event::weight)
    }
}

/// What an entry holds some of.
#[derive(Clone)]
pub enum LogItem {
    Link(Record),
    Intent(Box<Intent>),
    Policy(Policy),
    Event(Event),
}

impl LogItem {
    /// At least the bytes that it takes as JSON.
    pub fn weight(&self) -> usize {
        match self {
            Self::Link(record) => record.weight(),
            Self::Intent(intent) => intent.weight(),
            Self::Policy(policy) => json_bytes(policy),
            Self::Event(event) => event.weight(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EntryRow {
    run: String,
    pub sequence: HexKey,
    pub request_id: String,
    pub written_at: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "as_text")]
    pub links: Vec<Record>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "as_text")]
    pub intents: Vec<Intent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// This entry ends the log. Its writer's next append fails against it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub seal: bool,
    /// It stands in for one that cannot be read.
    #[serde(default, skip_serializing)]
    pub is_damaged: bool,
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

    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"written_at": 0, "links": "[]", "intents": "[]", "policies": [], "events": [], "is_damaged": true})
    }
}

impl EntryRow {
    pub fn empty(process: &Process, position: Position) -> Self {
        Self {
            run: position.partition(),
            sequence: HexKey(position.sequence),
            request_id: process.request_id(),
            written_at: process.now(),
            links: Vec::new(),
            intents: Vec::new(),
            policies: Vec::new(),
            events: Vec::new(),
            seal: false,
            is_damaged: false,
        }
    }

    pub fn push(&mut self, item: LogItem) {
        match item {
            LogItem::Link(record) => self.links.push(record),
            LogItem::Intent(intent) => self.intents.push(*intent),
            LogItem::Policy(policy) => self.policies.push(policy),
            LogItem::Event(event) => self.events.push(event),
        }
    }
}
