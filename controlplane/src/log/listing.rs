//! The list of one region's writers. It is part of the region's roster, so that any copy of it
//! names all the writers up to some moment, however the store reorders rows between regions.

use std::collections::BTreeMap;

use atalho_link::{RegionId, Timestamp};
use atalho_snapshot::{Cursor, WriterId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) revision: u64,
    pub(crate) writers: BTreeMap<WriterId, Listed>,
    /// The newest writer to have been taken off the list, with all its log trimmed.
    pub(crate) retired: Option<WriterId>,
}

/// Being listed counts as a writer's entry number 1, which has no row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    /// Where its peers reach it.
    pub(crate) address: String,
    /// Whether it feeds nodes, and so grants leases.
    pub(crate) feeds: bool,
    /// No reader may count on the entries up to `floor`. Those up to `removed` are really gone.
    pub(crate) floor: u64,
    pub(crate) removed: u64,
    /// Its log is ended, and its intents are recovered.
    pub(crate) sealed: Option<Seal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub(crate) sequence: u64,
    pub(crate) at: Timestamp,
}

impl Listing {
    /// Ids rise whatever the clocks say, and follow the clock so that a store put back from a
    /// backup does not give one out again.
    pub(super) fn enlist(&mut self, region: RegionId, now: Timestamp, listed: Listed) -> WriterId {
        let newest = self.writers.keys().last().copied().max(self.retired);
        let id = WriterId::new(region, now).max(WriterId(newest.map_or(0, |newest| newest.0 + 1)));
        self.writers.insert(id, listed);
        id
    }

    /// A cursor with `position` for each listed writer, and every retired one closed.
    pub(super) fn cursor(&self, position: impl Fn(WriterId, &Listed) -> u64) -> Cursor {
        let listed = self.writers.iter().map(|(&id, listed)| (id, position(id, listed)));
        listed.chain(self.retired.map(|id| (id, Cursor::CLOSED))).collect()
    }

    pub(super) fn retire(&mut self, writer: WriterId) {
        if self.writers.remove(&writer).is_some() {
            self.retired = self.retired.max(Some(writer));
        }
    }
}
