//! How far a reader has come in the logs of all writers.
//!
//! Writers come and go, and a cursor must not grow with them. So a reader opens the logs of one
//! region in the order of their ids, and a log that it has read to its end is closed and left out:
//! of the writers before a region's newest entry, those that are missing are closed.

use std::collections::BTreeMap;
use std::fmt;

use atalho_link::{RegionId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Error;

/// One run of one control plane. Each has a log of its own, numbered from 1 without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WriterId(pub u64);

impl WriterId {
    const TIME_BITS: u32 = 48;

    /// The id of a writer that began at `time`.
    pub fn new(region: RegionId, time: Timestamp) -> Self {
        Self(u64::from(region.0) << Self::TIME_BITS | time.millis())
    }

    /// Where it writes.
    pub fn region(self) -> RegionId {
        RegionId((self.0 >> Self::TIME_BITS) as u16)
    }
}

impl fmt::Display for WriterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The last delta taken from each writer. It means the same on every machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor(BTreeMap<WriterId, u64>);

impl Cursor {
    /// The number of the delta that closes a log. It follows the last, and holds no link.
    pub const CLOSED: u64 = u64::MAX;

    /// The last delta taken from `writer`, or zero.
    pub fn get(&self, writer: WriterId) -> u64 {
        match self.0.range(writer..).next() {
            Some((&listed, &sequence)) if listed == writer => sequence,
            Some((later, _)) if later.region() == writer.region() => Self::CLOSED,
            _ => 0,
        }
    }

    /// Moves forward to `sequence`, never back. The region's earlier writers must be open by now.
    pub fn advance(&mut self, writer: WriterId, sequence: u64) {
        let before = self.get(writer);
        if sequence > before {
            self.0.insert(writer, sequence);
            if before == 0 || sequence == Self::CLOSED {
                *self = self.iter().collect();
            }
        }
    }

    /// Takes a delta if it comes next. False if it was taken before.
    pub fn take(&mut self, writer: WriterId, sequence: u64) -> Result<bool, Error> {
        let last = self.get(writer);
        if sequence <= last {
            return Ok(false);
        } else if sequence != last + 1 && (sequence != Self::CLOSED || last == 0) {
            return Err(Error::Gap { writer, expected: last + 1, found: sequence });
        }
        self.advance(writer, sequence);
        Ok(true)
    }

    /// Whether this has every delta that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.keys().chain(other.0.keys()).all(|&writer| self.get(writer) >= other.get(writer))
    }

    /// The deltas that either has.
    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, u64::max)
    }

    /// The deltas that both have.
    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, u64::min)
    }

    /// Its part for some regions.
    pub fn only(&self, wanted: impl Fn(RegionId) -> bool) -> Self {
        self.iter().filter(|(writer, _)| wanted(writer.region())).collect()
    }

    /// Each writer that it names, and its last delta.
    pub fn iter(&self) -> impl Iterator<Item = (WriterId, u64)> {
        self.0.iter().map(|(&writer, &sequence)| (writer, sequence))
    }

    fn combine(&self, other: &Self, pick: fn(u64, u64) -> u64) -> Self {
        let writers = self.0.keys().chain(other.0.keys());
        writers.map(|&writer| (writer, pick(self.get(writer), other.get(writer)))).collect()
    }
}

/// Keeps only the entries that say something, so that equal cursors have one form.
impl FromIterator<(WriterId, u64)> for Cursor {
    fn from_iter<I: IntoIterator<Item = (WriterId, u64)>>(positions: I) -> Self {
        let mut cursor = Self::default();
        for (writer, sequence) in BTreeMap::from_iter(positions).into_iter().rev() {
            if cursor.get(writer) != sequence {
                cursor.0.insert(writer, sequence);
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn writer(index: usize) -> WriterId {
        WriterId::new(RegionId(u16::from(index >= 3)), Timestamp::from_millis(index as u64))
    }

    /// Every state of three writers in one region and one in another, each with all four numbers.
    fn every_cursor() -> Vec<(Cursor, [u64; 4])> {
        let numbers = |n: usize| [0, 2, 4, 6].map(|bit| [0, 1, 2, Cursor::CLOSED][n >> bit & 3]);
        let cursor = |all: [u64; 4]| (0..4).map(|index| (writer(index), all[index])).collect();
        let opened_in_order = |all: &[u64; 4]| all[..3].is_sorted_by_key(|&number| number == 0);
        (0..256).map(numbers).filter(opened_in_order).map(|all| (cursor(all), all)).collect()
    }

    #[test]
    fn leaving_closed_writers_out_changes_no_answer() {
        let all = every_cursor();
        let numbers = |cursor: &Cursor| [0, 1, 2, 3].map(|index| cursor.get(writer(index)));
        for (a, full_a) in &all {
            for (b, full_b) in &all {
                let each =
                    |pick: fn(u64, u64) -> u64| [0, 1, 2, 3].map(|i| pick(full_a[i], full_b[i]));
                assert_eq!(numbers(&a.union(b)), each(u64::max));
                assert_eq!(numbers(&a.intersection(b)), each(u64::min));
                assert_eq!(a.covers(b), each(u64::max) == *full_a);
                assert_eq!(a == b, full_a == full_b);
            }
        }
    }

    #[test]
    fn a_cursor_holds_the_open_logs_and_the_newest_however_many_have_closed() {
        let (mut cursor, old) = (Cursor::default(), WriterId(1));
        cursor.take(old, 1).unwrap();
        for writer in (2..1000).map(WriterId) {
            assert!(cursor.take(writer, Cursor::CLOSED).is_err());
            assert!(
                cursor.take(writer, 1).unwrap() && cursor.take(writer, Cursor::CLOSED).unwrap()
            );
        }
        assert_eq!(Vec::from_iter(cursor.iter()), [(old, 1), (WriterId(999), Cursor::CLOSED)]);
        assert!(!cursor.take(WriterId(500), 2).unwrap());
        assert!(cursor.take(old, 3).is_err());
    }
}
