//! How far a reader has come in the logs of all writers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// One run of one control plane. Each has a log of its own, numbered from 1 without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WriterId(pub u64);

impl fmt::Display for WriterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The last delta taken from each writer. It means the same on every machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor(BTreeMap<WriterId, u64>);

impl Cursor {
    /// The last delta taken from `writer`, or zero.
    pub fn get(&self, writer: WriterId) -> u64 {
        self.0.get(&writer).copied().unwrap_or(0)
    }

    /// Moves forward to `sequence`, never back.
    pub fn advance(&mut self, writer: WriterId, sequence: u64) {
        if sequence > self.get(writer) {
            self.0.insert(writer, sequence);
        }
    }

    /// Whether this has every delta that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(writer, sequence)| self.get(writer) >= sequence)
    }

    /// The deltas that either has.
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    /// The deltas that both have.
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().map(|(writer, sequence)| (writer, sequence.min(other.get(writer)))).collect()
    }

    /// Each writer and its last delta.
    pub fn iter(&self) -> impl Iterator<Item = (WriterId, u64)> {
        self.0.iter().map(|(&writer, &sequence)| (writer, sequence))
    }
}

impl FromIterator<(WriterId, u64)> for Cursor {
    fn from_iter<I: IntoIterator<Item = (WriterId, u64)>>(positions: I) -> Self {
        let mut cursor = Self::default();
        positions.into_iter().for_each(|(writer, sequence)| cursor.advance(writer, sequence));
        cursor
    }
}

/// The form that a cursor has in protobuf.
impl From<BTreeMap<u64, u64>> for Cursor {
    fn from(map: BTreeMap<u64, u64>) -> Self {
        map.into_iter().map(|(writer, sequence)| (WriterId(writer), sequence)).collect()
    }
}

impl From<&Cursor> for BTreeMap<u64, u64> {
    fn from(cursor: &Cursor) -> Self {
        cursor.iter().map(|(writer, sequence)| (writer.0, sequence)).collect()
    }
}
