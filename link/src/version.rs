//! The order of a link's changes.

use std::time::Duration;

use crate::Timestamp;

/// A region's number within its cluster. It breaks ties between versions.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct RegionId(pub u16);

/// Where a state of a link stands among all the states of its key.
///
/// Fields compare in the order written. So of concurrent changes, a block beats a delete, and a
/// delete beats an edit, whatever the clocks say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// How many links had this key before.
    pub generation: u32,
    /// The last block or unblock, or zero.
    pub moderated: Timestamp,
    /// The last delete or restore, or zero.
    pub toggled: Timestamp,
    /// The last edit, or the creation.
    pub edited: Timestamp,
    /// The region that made the last change.
    pub region: RegionId,
}

/// The kinds of change, each of which moves its own time in a [`Version`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A block or an unblock.
    Moderate,
    /// A delete or a restore.
    Toggle,
    /// Any other change.
    Edit,
}

impl Version {
    /// The version of the first link to have its key.
    pub fn first(now: Timestamp, region: RegionId) -> Self {
        Self {
            generation: 0,
            moderated: Timestamp::ZERO,
            toggled: Timestamp::ZERO,
            edited: now,
            region,
        }
    }

    /// The version of a new link that takes the key over from this one. It keeps the time of the last
    /// block or unblock, so that a later one can be told to have been unknown to it.
    pub fn next_generation(self, now: Timestamp, region: RegionId) -> Self {
        let generation = self.generation.saturating_add(1);
        Self { generation, moderated: self.moderated, ..Self::first(self.time_above(now), region) }
    }

    /// The version after `change`. It is higher than this one even if the clock went back.
    pub fn after(self, change: Change, now: Timestamp, region: RegionId) -> Self {
        let time = self.time_above(now);
        match change {
            Change::Moderate => Self { moderated: time, region, ..self },
            Change::Toggle => Self { toggled: time, region, ..self },
            Change::Edit => Self { edited: time, region, ..self },
        }
    }

    /// A version just above this one, and below any that [`Version::after`] gives. It is for a
    /// worker's change, which must lose to whatever a person does meanwhile.
    pub fn barely_after(self, region: RegionId) -> Self {
        Self { edited: self.edited + Duration::from_millis(1), region, ..self }
    }

    /// When the link last changed in any way.
    #[inline]
    pub fn changed_at(self) -> Timestamp {
        self.moderated.max(self.toggled).max(self.edited)
    }

    fn time_above(self, now: Timestamp) -> Timestamp {
        now.max(self.changed_at() + Duration::from_millis(2))
    }
}
