//! Every key is in one slot, and can be claimed only in the region that holds that slot.

use std::hash::Hasher;

use atalho_link::{Key, RegionId};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

/// One of the 256 parts into which keys are hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u8);

impl Slot {
    /// The hash is keyed by a secret, so that a token does not tell where it was made.
    pub(crate) fn of(key: &Key, [low, high]: [u64; 2]) -> Self {
        let mut hasher = SipHasher13::new_with_keys(low, high);
        hasher.write(&key.domain.0.to_le_bytes());
        hasher.write(key.slug.as_str().as_bytes());
        Self(hasher.finish().to_le_bytes()[0])
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).map(Self)
    }

    /// A slot belongs to the active region for which this is highest. So when a region comes or
    /// goes, no slot moves between two others.
    pub(crate) fn affinity(self, region: RegionId) -> u64 {
        SipHasher13::new_with_keys(self.0.into(), region.0.into()).finish()
    }
}

/// A set of slots, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slots([u64; 4]);

impl Slots {
    /// Whether the slot is in the set.
    pub fn contains(self, Slot(slot): Slot) -> bool {
        self.0[usize::from(slot / 64)] >> (slot % 64) & 1 == 1
    }

    /// How many slots are in it.
    pub fn len(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The slots that are in both.
    pub fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl FromIterator<Slot> for Slots {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut words = [0; 4];
        slots.into_iter().for_each(|Slot(slot)| words[usize::from(slot / 64)] |= 1 << (slot % 64));
        Self(words)
    }
}
