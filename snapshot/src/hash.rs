//! How keys are spread over shards, and how two shards are compared.

use std::fmt;
use std::ops::RangeInclusive;

use atalho_link::{KeyRef, Version};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use twox_hash::XxHash3_64;

/// What all the replicas of one cluster have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Drawn when the cluster's store is first used.
    pub cluster: u64,
    /// Secret, so that nobody can choose slugs that crowd one block.
    pub hash_key: [u64; 2],
}

impl Identity {
    /// The identity of a new cluster, or of a snapshot that stands alone.
    pub fn random() -> Self {
        Self { cluster: rand::random(), hash_key: rand::random() }
    }

    /// Where `key` belongs.
    #[inline]
    pub fn hash(&self, key: KeyRef<'_>) -> KeyHash {
        let [first, second] = self.hash_key;
        KeyHash(SipHasher13::new_with_keys(first, second ^ u64::from(key.domain.0)).hash(key.slug))
    }
}

/// A key's place in the snapshot. Among billions of keys, a few share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(pub(crate) u64);

/// The hashes that begin with the same bits. It is written as a one followed by those bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
pub struct ShardRange(u64);

impl ShardRange {
    /// Every hash.
    pub const ALL: Self = Self(1);
    /// Four billion shards.
    const DEPTH_MAX: u32 = 32;

    /// How many leading bits its hashes share.
    #[inline]
    pub fn depth(self) -> u32 {
        self.0.ilog2()
    }

    /// Its lowest hash.
    #[inline]
    pub(crate) fn first(self) -> KeyHash {
        KeyHash(self.0.unbounded_shl(64 - self.depth()))
    }

    #[inline]
    pub(crate) fn hashes(self) -> RangeInclusive<KeyHash> {
        self.first()..=KeyHash(self.first().0 | u64::MAX >> self.depth())
    }

    /// Its two halves, unless it is as narrow as ranges get.
    pub(crate) fn halves(self) -> Option<[Self; 2]> {
        (self.depth() < Self::DEPTH_MAX).then_some([Self(self.0 * 2), Self(self.0 * 2 + 1)])
    }

    /// Which of `parts` equal parts of this range holds `hash`.
    #[inline]
    pub(crate) fn part_of(self, hash: KeyHash, parts: usize) -> usize {
        let scaled = u128::from(hash.0 << self.depth()) * parts as u128;
        usize::try_from(scaled >> 64).unwrap_or(0)
    }

    /// Whether `ranges`, in the order given, hold every hash exactly once.
    pub fn tile(ranges: impl IntoIterator<Item = Self>) -> bool {
        let end = ranges.into_iter().try_fold(0u128, |next, range| {
            (u128::from(range.first().0) == next).then(|| u128::from(range.hashes().end().0) + 1)
        });
        end == Some(1 << 64)
    }
}

impl TryFrom<u64> for ShardRange {
    type Error = &'static str;

    fn try_from(number: u64) -> Result<Self, Self::Error> {
        let depth = number.checked_ilog2().filter(|&depth| depth <= Self::DEPTH_MAX);
        depth.map(|_| Self(number)).ok_or("not the number of a shard range")
    }
}

impl From<ShardRange> for u64 {
    fn from(range: ShardRange) -> Self {
        range.0
    }
}

impl fmt::Display for ShardRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{}", self.first().0 >> 32, self.depth())
    }
}

/// A sum over keys and versions: the same for the same links, however they are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(pub u64);

impl Digest {
    pub(crate) fn add(&mut self, hash: KeyHash, version: Version) {
        self.0 = self.0.wrapping_add(term(hash, version));
    }

    pub(crate) fn remove(&mut self, hash: KeyHash, version: Version) {
        self.0 = self.0.wrapping_sub(term(hash, version));
    }
}

fn term(hash: KeyHash, version: Version) -> u64 {
    let Version { generation, moderated, toggled, edited, region } = version;
    let rest = u64::from(generation) << 16 | u64::from(region.0);
    let words = [moderated.millis(), toggled.millis(), edited.millis(), rest].map(u64::to_le_bytes);
    XxHash3_64::oneshot_with_seed(hash.0, words.as_flattened())
}
