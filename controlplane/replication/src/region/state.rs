//! A region's state: the one row in which it says all that others need to know of it. Only that
//! region writes it, so whichever copy has the higher revision is the newer.

use std::collections::BTreeMap;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use atalho_snapshot::Cursor;
use atalho_store::{HexKey, Kind, REQUEST_ID, RegionRole, Row, Stored, Table, Writes};
use serde::{Deserialize, Serialize};

use super::membership::{FOUNDER, MemberState, Membership};
use super::registry::WriterRegistry;
use super::slots::Slots;

/// Far more than two clocks of one region should ever differ by.
const CLOCK_ERROR: Duration = Duration::from_secs(3 * 60 * 60);

/// One revision of a region's row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegionState {
    cluster: HexKey,
    region_id: HexKey,
    pub(crate) request_id: String,
    /// It rises with each write, and is 0 before the first.
    pub revision: u64,
    /// By the clock of the control plane that wrote it.
    pub written_at: Timestamp,
    /// The part of the store in which its conditional puts hold.
    pub(crate) site: Option<String>,
    /// The membership by which it writes.
    pub membership: Membership,
    /// Where it may claim keys.
    pub slots: Slots,
    /// Its own writers, and those of the others as far as `stored` needs them.
    #[serde(rename = "listings")]
    pub registries: BTreeMap<RegionId, WriterRegistry>,
    /// The entries of other regions that are in its store, and their links too.
    pub stored: Cursor,
    pub(crate) checkpoint: Checkpoint,
    /// Of each other region, the latest checkpoint that `stored` covers.
    pub(crate) heard: BTreeMap<RegionId, Watermark>,
}

/// A moment in a region's life: by its clocks, and by the membership that it wrote under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// By the earliest time that its clocks allow.
    pub at: Timestamp,
    pub(crate) epoch: u64,
}

impl Watermark {
    pub(crate) fn earliest(self, other: Self) -> Self {
        Self { at: self.at.min(other.at), epoch: self.epoch.min(other.epoch) }
    }
}

/// Every write that began before `watermark` is over, and what it wrote is within `cursor`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    #[serde(rename = "mark")]
    pub(crate) watermark: Watermark,
    pub(crate) cursor: Cursor,
}

impl Stored for RegionState {
    const TABLE: &'static Table = &Table {
        name: "regions",
        writes: Writes::ConditionalInEveryRegion,
        partition: "cluster",
        sort: "region_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("revision", Kind::Integer),
            ("written_at", Kind::Integer),
            ("site", Kind::Text),
            ("membership", Kind::Json),
            ("slots", Kind::Json),
            ("listings", Kind::Json),
            ("stored", Kind::Json),
            ("checkpoint", Kind::Json),
            ("heard", Kind::Json),
        ],
    };
}

impl RegionState {
    /// The state of a region that has not written one. A founder holds every slot.
    pub fn first(cluster: HexKey, region: RegionId, membership: Membership) -> Self {
        let founding = membership.regions.len() == 1;
        Self {
            cluster,
            region_id: HexKey(region.0.into()),
            request_id: String::new(),
            revision: 0,
            written_at: Timestamp::ZERO,
            site: None,
            slots: if founding { membership.slots_of(region) } else { Slots::default() },
            membership,
            registries: BTreeMap::new(),
            stored: Cursor::default(),
            checkpoint: Checkpoint::default(),
            heard: BTreeMap::new(),
        }
    }

    /// Whose it is.
    pub fn region(&self) -> RegionId {
        RegionId(self.region_id.0.try_into().unwrap_or(u16::MAX))
    }

    /// How its control planes must write to the partitions that regions share.
    pub(crate) fn role(&self) -> RegionRole {
        let registry = self.registries.get(&self.region());
        let mut writers = registry.into_iter().flat_map(|registry| registry.writers.values());
        if self.region() == FOUNDER {
            RegionRole::Founder
        } else if writers.any(|writer| writer.sealed.is_none() && writer.may_be_of_release_0_1()) {
            RegionRole::MemberBeingUpgraded
        } else {
            RegionRole::Member
        }
    }

    /// Whether `row` is this state, or an older one of its region.
    pub(crate) fn supersedes(&self, row: &Row) -> bool {
        Self::TABLE.key_of(row).1 == self.region_id.to_string()
            && row.get("revision").and_then(|number| number.as_u64()) <= Some(self.revision)
    }

    /// Changes the registry of its own writers.
    pub fn update_registry<T>(&mut self, change: impl FnOnce(&mut WriterRegistry) -> T) -> T {
        let registry = self.registries.entry(self.region()).or_default();
        let before = registry.clone();
        let result = change(registry);
        registry.revision += u64::from(*registry != before);
        result
    }

    /// Takes a newer membership, and lets go of the slots that it moves away.
    pub(crate) fn adopt(&mut self, membership: &Membership) {
        if membership.epoch > self.membership.epoch {
            self.slots = self.slots.intersection(membership.slots_of(self.region()));
            self.membership = membership.clone();
        }
    }

    /// Up to when all writes of `region` are in this one's store. Zero if nothing is known.
    pub fn heard(&self, region: RegionId) -> Watermark {
        self.heard.get(&region).copied().unwrap_or_default()
    }

    /// Whether a write of `region`, which its clock dated `at`, can be missing from this one's store.
    pub fn may_have_missed(&self, region: RegionId, at: Timestamp) -> bool {
        at + CLOCK_ERROR > self.heard(region).at
    }

    /// The earliest watermark that we have of any other region that writes. None if there is no
    /// other.
    pub fn heard_from_all(&self) -> Option<Watermark> {
        let writing = self.membership.ids_where(MemberState::may_be_writing);
        writing
            .filter(|&other| other != self.region())
            .map(|r| self.heard(r))
            .reduce(Watermark::earliest)
    }
}

#[cfg(test)]
mod tests {
    use atalho_model::Layout;

    use super::super::registry::{Seal, WriterInfo};
    use super::*;

    #[test]
    fn a_member_is_being_upgraded_until_its_last_writer_of_release_0_1_is_sealed() {
        let state = |region| RegionState::first(HexKey(1), region, Membership::founded_by("eu"));
        let (mut founder, mut member) = (state(FOUNDER), state(RegionId(1)));
        let register = |state: &mut RegionState, clicks: &str| {
            let info =
                WriterInfo { address: "a:1".into(), clicks: clicks.into(), ..Default::default() };
            let region = state.region();
            state.update_registry(|registry| {
                registry.register(region, Timestamp::ZERO, Layout::FIRST, info)
            })
        };
        register(&mut founder, "");
        register(&mut member, "ClickHouse");
        assert_eq!([founder.role(), member.role()], [RegionRole::Founder, RegionRole::Member]);

        let old = register(&mut member, "");
        assert_eq!(member.role(), RegionRole::MemberBeingUpgraded);
        let seal = Some(Seal { sequence: 2, at: Timestamp::ZERO });
        member.update_registry(|registry| registry.writers.get_mut(&old).unwrap().sealed = seal);
        assert_eq!(member.role(), RegionRole::Member);
    }
}
