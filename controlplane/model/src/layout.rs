//! The versions of the tables' layout. Every release reads all that came before its own.

use atalho_snapshot::WriterId;
use serde::{Deserialize, Serialize};

/// Set in the id of a writer whose log is compact. It is the highest bit of the id's time, which no
/// clock reaches, so ids still rise.
const COMPACT_LOG: u64 = 1 << 47;

/// How new rows are written. As a number, it is a cluster's `schema_version`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Layout(pub u32);

impl Layout {
    /// That of release 0.1.
    pub const FIRST: Self = Self(1);
    /// Entries of the log and pages of events are compressed, the log has short partitions, and a row
    /// of the index holds many links.
    pub const COMPACT: Self = Self(2);

    /// That of a writer's log, which never changes.
    pub fn of(writer: WriterId) -> Self {
        if writer.0 & COMPACT_LOG == 0 { Self::FIRST } else { Self::COMPACT }
    }

    /// `writer`, as the id of a log with this layout.
    pub fn mark(self, writer: WriterId) -> WriterId {
        if self.is_compact() { WriterId(writer.0 | COMPACT_LOG) } else { writer }
    }

    /// Whether it has all that [`Self::COMPACT`] has.
    pub fn is_compact(self) -> bool {
        self >= Self::COMPACT
    }
}
