//! Which regions there are. One of them, the primary, makes every change, so that a store which
//! replicates by "last writer wins" never has two to choose from.

use std::collections::BTreeMap;

use atalho_link::RegionId;
use atalho_protocol::v1::Amendment;
use serde::{Deserialize, Serialize};

use super::slots::{Slot, Slots};

/// A cluster's first region, which need not stay its primary one.
pub(super) const FOUNDER: RegionId = RegionId(0);

/// A region's state grows with this, and each region needs its share of the slots.
const REGIONS_MAX: usize = 16;
/// A region that takes over from a lost primary may not know its last changes. It starts a new
/// term, whose epochs and region ids are above all of those.
const EPOCHS_PER_TERM: u64 = 1 << 32;
const IDS_PER_TERM: u64 = 1 << 8;

/// The regions of a cluster, in one epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// Of two memberships, the one with the higher epoch holds.
    pub epoch: u64,
    /// The region that makes every change to this.
    #[serde(rename = "lead")]
    pub primary: RegionId,
    /// Ids are never used again, so regions that are gone stay here.
    pub regions: BTreeMap<RegionId, Member>,
}

/// One region of a [`Membership`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// As an operator gave it. Once the region is gone, a new one may have it.
    pub name: String,
    /// Whether it is joining, active, leaving or gone.
    pub state: MemberState,
    /// The epoch in which it came to that state.
    pub(crate) since: u64,
}

/// Where a region stands. It never goes back to an earlier state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    /// Added, and waiting for its first control plane.
    Joining,
    /// It takes writes, and has its share of the slots.
    Active,
    /// It takes no more writes, and the others are reading its last.
    Leaving,
    /// It has left, and the others have all that it wrote.
    Removed,
    /// It was given up without a handover, so its last writes may be missing.
    Lost,
}

impl MemberState {
    /// As the API and the log spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Joining => "joining",
            Self::Active => "active",
            Self::Leaving => "leaving",
            Self::Removed => "removed",
            Self::Lost => "lost",
        }
    }

    /// Whether it is removed or lost.
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Removed | Self::Lost)
    }

    /// Whether it may have a write under way.
    pub(crate) fn may_be_writing(self) -> bool {
        matches!(self, Self::Active | Self::Leaving)
    }
}

/// Checks the name of a region.
pub fn region_name(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (plain && (1..=64).contains(&text.len()))
        .then(|| text.into())
        .ok_or("expected 1 to 64 letters, digits, dots and dashes")
}

impl Membership {
    /// That of a new cluster, whose one region is active and primary.
    pub fn founded_by(name: &str) -> Self {
        let founder = Member { name: name.into(), state: MemberState::Active, since: 1 };
        Self { epoch: 1, primary: FOUNDER, regions: [(FOUNDER, founder)].into() }
    }

    /// A region that we have not heard of counts as joining.
    pub fn state(&self, region: RegionId) -> MemberState {
        self.regions.get(&region).map_or(MemberState::Joining, |member| member.state)
    }

    /// A question mark for a region that we have not heard of.
    pub fn name(&self, region: RegionId) -> &str {
        self.regions.get(&region).map_or("?", |member| &member.name)
    }

    /// The newest region of that name.
    pub fn named(&self, name: &str) -> Option<RegionId> {
        self.regions.iter().rev().find(|(_, member)| member.name == name).map(|(&id, _)| id)
    }

    /// The regions whose state is `wanted`, by rising id.
    pub fn ids_where(
        &self,
        wanted: impl Fn(MemberState) -> bool,
    ) -> impl Iterator<Item = RegionId> {
        self.regions.iter().filter(move |(_, member)| wanted(member.state)).map(|(&id, _)| id)
    }

    /// Where a slot belongs, once it has been handed over.
    pub fn home(&self, slot: Slot) -> RegionId {
        let active = self.ids_where(|state| state == MemberState::Active);
        active.max_by_key(|&region| slot.affinity(region)).unwrap_or(self.primary)
    }

    /// The slots whose home is `region`. It may not hold them all yet.
    pub fn slots_of(&self, region: RegionId) -> Slots {
        Slot::all().filter(|&slot| self.home(slot) == region).collect()
    }

    pub(crate) fn set(&mut self, region: RegionId, state: MemberState) {
        let Some(member) = self.regions.get_mut(&region) else { return };
        self.epoch += 1;
        member.state = state;
        member.since = self.epoch;
        if self.state(self.primary).is_gone() {
            let next = self.ids_where(|state| state == MemberState::Active).next();
            self.primary = next.unwrap_or(self.primary);
        }
    }

    /// The membership after an operator's change. Only its primary region may store it.
    pub(crate) fn updated(&self, amendment: &Amendment) -> Result<Self, String> {
        let mut next = self.clone();
        for name in &amendment.add {
            next.add(region_name(name).map_err(|cause| format!("{name:?}: {cause}"))?)?;
        }
        for name in &amendment.remove {
            let region = next.named(name).ok_or_else(|| format!("there is no region {name:?}"))?;
            match next.state(region) {
                MemberState::Removed | MemberState::Lost => {}
                MemberState::Joining => next.set(region, MemberState::Removed),
                _ if amendment.lost => next.set(region, MemberState::Lost),
                MemberState::Active => next.set(region, MemberState::Leaving),
                MemberState::Leaving => {}
            }
        }
        if next.ids_where(|state| state == MemberState::Active).next().is_none() {
            next.activate_the_survivor(amendment.lost)?;
        }
        if next.primary != self.primary {
            next.epoch = next.epoch.next_multiple_of(EPOCHS_PER_TERM);
        }
        Ok(next)
    }

    /// A joining region takes over from the last active one if that is `lost`, but only as the one
    /// region left. The lost one may have given slots to another, unknown to us.
    fn activate_the_survivor(&mut self, lost: bool) -> Result<(), String> {
        let left = Vec::from_iter(self.ids_where(|state| !state.is_gone()));
        let are_joining = left.iter().all(|&region| self.state(region) == MemberState::Joining);
        match left[..] {
            [survivor] if lost && are_joining => {
                self.set(survivor, MemberState::Active);
                Ok(())
            }
            [_, _, ..] if lost && are_joining => Err("that would leave no active region. For a \
                joining one to take over, stop the other joining ones and name them too"
                .into()),
            _ => Err("that would leave no active region".into()),
        }
    }

    fn add(&mut self, name: String) -> Result<(), String> {
        let mut names = self.ids_where(|state| !state.is_gone()).map(|region| self.name(region));
        if let Some(duplicate) =
            names.find(|other| *other != name && other.eq_ignore_ascii_case(&name))
        {
            return Err(format!("there is a region {duplicate} already"));
        }
        drop(names);
        match self.named(&name).map(|region| self.state(region)) {
            Some(MemberState::Leaving) => return Err(format!("region {name} is still leaving")),
            Some(MemberState::Joining | MemberState::Active) => return Ok(()),
            _ if self.ids_where(|state| !state.is_gone()).count() >= REGIONS_MAX => {
                return Err(format!("a cluster has at most {REGIONS_MAX} regions"));
            }
            _ => {}
        }
        let after_last = self.regions.keys().last().map_or(0, |last| u64::from(last.0) + 1);
        let id = after_last.max(self.epoch / EPOCHS_PER_TERM * IDS_PER_TERM);
        let id = RegionId(id.try_into().map_err(|_| "the cluster has used all its region ids")?);
        self.epoch += 1;
        self.regions.insert(id, Member { name, state: MemberState::Joining, since: self.epoch });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(count: u16) -> Membership {
        let add = (1..count).map(|number| format!("r{number}")).collect();
        let added = Membership::founded_by("r0").updated(&Amendment { add, ..Default::default() });
        let mut membership = added.unwrap();
        (1..count).for_each(|id| membership.set(RegionId(id), MemberState::Active));
        membership
    }

    fn removing(names: &[&str], lost: bool) -> Amendment {
        Amendment { add: vec![], remove: names.iter().map(|&name| name.into()).collect(), lost }
    }

    #[test]
    fn every_region_has_slots_and_a_new_one_takes_only_its_own() {
        for count in 2..=16 {
            let (before, after) = (of(count - 1), of(count));
            let moved = Slot::all().filter(|&slot| before.home(slot) != after.home(slot));
            assert_eq!(Slots::from_iter(moved), after.slots_of(RegionId(count - 1)));
            let fair = 256 / usize::from(count);
            assert!((0..count).all(|id| after.slots_of(RegionId(id)).len() > fair / 3));
        }
    }

    #[test]
    fn whoever_takes_over_from_a_lost_primary_outranks_what_it_never_heard() {
        let adding = |name: &str| Amendment { add: vec![name.into()], ..Default::default() };
        let unheard = of(3).updated(&adding("x")).unwrap();
        let taken_over = of(3).updated(&removing(&["r0"], true)).unwrap();
        assert!(taken_over.primary == RegionId(1) && taken_over.epoch > unheard.epoch);
        assert!(taken_over.updated(&adding("y")).unwrap().named("y") > unheard.named("x"));
    }

    #[test]
    fn a_joining_region_takes_over_only_from_a_lost_one_and_only_alone() {
        let add = vec!["r1".into(), "r2".into()];
        let joining = of(1).updated(&Amendment { add, ..Default::default() }).unwrap();
        assert!(joining.updated(&removing(&["r0", "r1"], false)).is_err());
        assert!(joining.updated(&removing(&["r0"], true)).unwrap_err().contains("name them too"));
        let taken_over = joining.updated(&removing(&["r0", "r1"], true)).unwrap();
        assert_eq!((taken_over.primary, taken_over.epoch), (RegionId(2), EPOCHS_PER_TERM));
        assert_eq!(taken_over.slots_of(RegionId(2)).len(), 256);
    }

    #[test]
    fn the_last_region_stays() {
        for lost in [false, true] {
            assert!(of(2).updated(&removing(&["r0", "r1"], lost)).is_err());
        }
    }
}
