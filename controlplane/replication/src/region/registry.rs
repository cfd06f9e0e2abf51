//! The registry of one region's writers. It is part of the region's state, so that any copy of it
//! names all the writers up to some moment, however the store reorders rows between regions.

use std::collections::BTreeMap;

use atalho_link::{RegionId, Timestamp};
use atalho_model::Layout;
use atalho_snapshot::{Cursor, WriterId};
use serde::{Deserialize, Serialize};

/// The writers of one region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriterRegistry {
    pub(crate) revision: u64,
    /// Those not yet retired, sealed or not, oldest first.
    pub writers: BTreeMap<WriterId, WriterInfo>,
    /// The newest writer to have been taken out of the registry, with all its log trimmed.
    pub(crate) retired: Option<WriterId>,
    /// The store was restored from a backup, and every writer since has a higher id than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) restored: Option<WriterId>,
}

/// Being registered counts as a writer's entry number 1, which has no row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriterInfo {
    /// Where its peers reach it.
    pub address: String,
    /// The number that its process drew. Two copies of a store could give out one id, but not this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<u64>,
    /// Its data folder, where its successor on the same machine can be found.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub folder: String,
    /// Where it keeps clicks. Empty if it serves nobody, or is of a release that kept them in the store.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub clicks: String,
    /// Whether it feeds nodes, and so grants leases.
    pub feeds: bool,
    /// No reader may count on the entries up to `floor`. Those up to `removed` are really gone.
    pub floor: u64,
    /// The last entry that has been deleted. It follows `floor`.
    pub removed: u64,
    /// Its log is ended, and its intents are recovered.
    pub sealed: Option<Seal>,
}

/// The end of a writer's log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// The number of the entry that ends it.
    pub sequence: u64,
    /// When it was sealed.
    pub at: Timestamp,
}

impl WriterInfo {
    /// Whether it may be a control plane of release 0.1. That names no place for clicks, and
    /// takes those of others out whenever it writes the registry.
    pub fn may_be_of_release_0_1(&self) -> bool {
        self.clicks.is_empty() && !self.address.is_empty()
    }

    pub(crate) fn is(&self, member: u64) -> bool {
        self.member.is_none_or(|drawn| drawn == member)
    }
}

impl WriterRegistry {
    /// Ids rise whatever the clocks say, and follow the clock so that a store put back from a
    /// backup does not give one out again.
    pub(crate) fn register(
        &mut self,
        region: RegionId,
        now: Timestamp,
        layout: Layout,
        info: WriterInfo,
    ) -> WriterId {
        let id = self.next_id(region, now, layout);
        self.writers.insert(id, info);
        id
    }

    /// Notes that the store was put back from a backup, so that readers from before start afresh.
    pub fn mark_restored(&mut self, region: RegionId, now: Timestamp) {
        /// Takes it past any copy that another region had been sent, and the backup had not.
        const REVISIONS_SKIPPED: u64 = 1000;
        self.restored = Some(self.next_id(region, now, Layout::FIRST));
        self.revision += REVISIONS_SKIPPED;
    }

    /// Whether `cursor`, which names only this region's writers, was last moved before a restore.
    pub(crate) fn was_restored_since(&self, cursor: &Cursor) -> bool {
        cursor.iter().last().is_some_and(|(newest, _)| Some(newest) <= self.restored)
    }

    /// Its log has `layout`, or that of an earlier writer if that is later.
    fn next_id(&self, region: RegionId, now: Timestamp, layout: Layout) -> WriterId {
        let newest = self.writers.keys().last().copied().max(self.retired).max(self.restored);
        let layout = newest.map_or(layout, |newest| layout.max(Layout::of(newest)));
        let by_the_clock = layout.mark(WriterId::new(region, now));
        by_the_clock.max(WriterId(newest.map_or(0, |newest| newest.0 + 1)))
    }

    /// A cursor with `position` for each registered writer, and every retired one closed.
    pub(crate) fn cursor(&self, position: impl Fn(WriterId, &WriterInfo) -> u64) -> Cursor {
        let positions = self.writers.iter().map(|(&id, info)| (id, position(id, info)));
        positions.chain(self.retired.map(|id| (id, Cursor::CLOSED))).collect()
    }

    pub(crate) fn retire(&mut self, writer: WriterId) {
        if self.writers.remove(&writer).is_some() {
            self.retired = self.retired.max(Some(writer));
        }
    }
}
