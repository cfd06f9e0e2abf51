//! An entry of the change log, as the store holds it and peers send it.

mod row;

use std::sync::Arc;

use atalho_link::Timestamp;
use atalho_snapshot::WriterId;
use atalho_store::{HexKey, Process, json_bytes};
use row::Columns;
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::layout::Layout;
use crate::policy::Policy;
use crate::record::Record;

/// Entries in one partition. DynamoDB writes 1,000 KB a second to one, and at 10,000 creates a
/// second these are a fraction of that, and then the log has moved on.
const PARTITION_ENTRIES: u64 = 16;
const PARTITION_ENTRIES_IN_FIRST_LAYOUT: u64 = 256;

/// An entry's place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// Whose log it is in.
    pub writer: WriterId,
    /// Its number there. The first entry with a row is 2.
    pub sequence: u64,
}

impl Position {
    /// The partition key of its row.
    pub fn partition(self) -> String {
        let is_compact = Layout::of(self.writer).is_compact();
        let entries =
            if is_compact { PARTITION_ENTRIES } else { PARTITION_ENTRIES_IN_FIRST_LAYOUT };
        format!("{}/{}", self.writer, self.sequence / entries)
    }

    /// The sort key of its row.
    pub fn sort(self) -> String {
        HexKey(self.sequence).into()
    }
}

/// A conditional put that is about to be tried, whole, so that someone else can try it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    /// The row to write.
    pub record: Record,
    /// The request id that the row must still have. None if there must be no row.
    pub expected: Option<String>,
    /// To be logged with the link, if the put is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Event>,
}

impl Intent {
    /// About the bytes that it takes as JSON.
    pub fn weight(&self) -> usize {
        self.record.weight() + self.event.as_ref().map_or(0, Event::weight)
    }
}

/// How many of its `max_clicks` a link has had, at least.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClickCount {
    /// The link's key.
    pub short_id: String,
    /// Which link of that key.
    pub generation: u32,
    /// The clicks.
    pub used: u64,
}

/// What an entry holds some of.
#[derive(Clone)]
pub enum LogItem {
    /// A version of a link that has been stored.
    Link(Arc<Record>),
    /// A write that is about to be tried.
    Intent(Arc<Intent>),
    /// A new state of a policy.
    Policy(Policy),
    /// For the audit trail and the sinks.
    Event(Arc<Event>),
    /// For the region that will count after the present one.
    Clicks(ClickCount),
}

impl From<Event> for LogItem {
    fn from(event: Event) -> Self {
        Self::Event(event.into())
    }
}

impl From<Record> for LogItem {
    fn from(record: Record) -> Self {
        Self::Link(record.into())
    }
}

impl LogItem {
    /// At least the bytes that it takes as JSON.
    pub fn weight(&self) -> usize {
        match self {
            Self::Link(record) => record.weight(),
            Self::Intent(intent) => intent.weight(),
            Self::Policy(policy) => json_bytes(policy),
            Self::Event(event) => event.weight(),
            Self::Clicks(count) => json_bytes(count),
        }
    }
}

/// One entry of a writer's log: the items that were appended together.
#[derive(Debug, Deserialize)]
#[serde(from = "Columns<'_>")]
pub struct EntryRow {
    run: String,
    /// Its number in that log.
    pub sequence: HexKey,
    /// Names the append that wrote it.
    pub request_id: String,
    /// By its writer's clock.
    pub written_at: Timestamp,
    /// Versions of links that have been stored.
    pub links: Vec<Arc<Record>>,
    /// Writes that were about to be tried.
    pub intents: Vec<Arc<Intent>>,
    /// New states of policies.
    pub policies: Vec<Policy>,
    /// For the audit trail and the sinks.
    pub events: Vec<Event>,
    /// Of links with `max_clicks`.
    pub click_counts: Vec<ClickCount>,
    /// This entry ends the log. Its writer's next append fails against it.
    pub seal: bool,
    /// It stands in for one that cannot be read.
    pub is_damaged: bool,
    is_packed: bool,
}

impl EntryRow {
    /// Whether it is an entry of that writer's log.
    pub fn is_by(&self, writer: WriterId) -> bool {
        self.run == Position { writer, sequence: self.sequence.0 }.partition()
    }

    /// An entry with no items yet, and a request id of its own.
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
            click_counts: Vec::new(),
            seal: false,
            is_damaged: false,
            is_packed: Layout::of(position.writer).is_compact(),
        }
    }

    /// Adds `item` to the list of its kind.
    pub fn push(&mut self, item: LogItem) {
        match item {
            LogItem::Link(record) => self.links.push(record),
            LogItem::Intent(intent) => self.intents.push(intent),
            LogItem::Policy(policy) => self.policies.push(policy),
            LogItem::Event(event) => self.events.push(Arc::unwrap_or_clone(event)),
            LogItem::Clicks(count) => self.click_counts.push(count),
        }
    }
}
