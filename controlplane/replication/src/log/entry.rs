//! An entry of a log, in memory.

use std::sync::Arc;

use atalho_model::{EntryRow, Event, Policy, Position};
use atalho_snapshot::{Delta, WriterId};
use atalho_store::json_bytes;
use bytes::Bytes;
use tokio::time::Instant;

/// A row of the log, with its delta encoded once for all followers.
pub struct Entry {
    /// Its writer and its number.
    pub position: Position,
    /// As the store holds it.
    pub row: EntryRow,
    /// What nodes get of it.
    pub(super) delta: Bytes,
    /// About what it takes of memory, and at least what it takes as JSON.
    pub(super) bytes: usize,
    /// When we got it.
    pub since: Instant,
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
        let weights = (row.links.iter().map(|record| record.weight()))
            .chain(row.intents.iter().map(|intent| intent.weight()))
            .chain(row.policies.iter().map(json_bytes))
            .chain(row.events.iter().map(Event::weight));
        let bytes = size_of::<Self>() + delta.len() + weights.sum::<usize>();
        let position = Position { writer, sequence };
        Arc::new(Self { position, row, delta, bytes, since: Instant::now() })
    }
}
