//! Adds up the visits that are alike. A visitor's address and user agent go no further than this.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use atalho_link::{Country, Device, OTHER, write_referrer};
use atalho_protocol::v1::{Tally, Visit};
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::Hit;
use super::sums::Sums;
use crate::Locator;

/// Visits whose places among the sums are fetched together.
const GROUP: usize = 16;
/// The first referrers after a flush are most likely the common ones, and every link has room for them.
const COMMON_REFERRERS: usize = 32;
/// Beyond those, for one link. So a flood of referrers turns them into `(other)` only for the link that it is sent to.
const OWN_REFERRERS_MAX: u8 = 100;
const HEADERS_MAX: usize = 4096;

/// Every table is keyed by hashes.
#[derive(Default)]
pub(super) struct Tallies {
    hasher: RandomState,
    sources: Sources,
    sums: Sums,
    rare_referrers: HashSet<(u64, u64)>,
    rare_referrers_of_link: HashMap<u64, u8>,
}

#[derive(Default)]
struct Sources {
    locator: Locator,
    by_headers: HashMap<u64, Source>,
    bytes: Vec<u8>,
    devices: HashMap<u64, Device>,
    common_referrers: HashSet<u64>,
}

/// What a tally says of the visitors, as opposed to the link.
#[derive(Clone)]
struct Source {
    /// Where those fields are, encoded.
    bytes: Range<usize>,
    hash: u64,
    /// The hash of its referrer, unless that is a common one.
    rare_referrer: Option<u64>,
}

impl Tallies {
    pub(super) fn new(locator: Locator) -> Self {
        Self { sources: Sources { locator, ..Sources::default() }, ..Self::default() }
    }

    /// Adds the next few. False if there were none.
    pub(super) fn add_some<'a>(&mut self, hits: &mut impl Iterator<Item = Hit<'a>>) -> bool {
        if self.sources.by_headers.len() >= HEADERS_MAX {
            self.sources.forget();
        }
        let mut group = [const { None }; GROUP];
        for (place, hit) in group.iter_mut().zip(hits) {
            let (hash, source) = self.identify(&hit);
            self.sums.expect(hash);
            *place = Some((hash, hit, source));
        }
        for (hash, hit, source) in group.iter().flatten() {
            self.sums.add(*hash, hit, &self.sources.bytes[source.clone()]);
        }
        group[0].is_some()
    }

    /// The hash of the visit's sum, and the bytes of its source.
    #[inline]
    fn identify(&mut self, hit: &Hit<'_>) -> (u64, Range<usize>) {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u64(u64::from(hit.key.domain.0) << 32 | u64::from(hit.generation));
        hasher.write_u32(hit.hour);
        hasher.write(hit.key.slug);
        let link = hasher.finish();
        let mut source = self.sources.of(hit, false, &self.hasher);
        if let Some(referrer) = source.rare_referrer {
            let known = self.rare_referrers_of_link.entry(link).or_default();
            if *known < OWN_REFERRERS_MAX {
                *known += u8::from(self.rare_referrers.insert((link, referrer)));
            } else if !self.rare_referrers.contains(&(link, referrer)) {
                source = self.sources.of(hit, true, &self.hasher);
            }
        }
        (link ^ source.hash, source.bytes)
    }

    pub(super) fn is_full(&self) -> bool {
        self.sums.is_full()
    }

    /// As [`Sums::take`].
    pub(super) fn take(&mut self) -> Option<Vec<u8>> {
        self.rare_referrers.clear();
        self.rare_referrers_of_link.clear();
        self.sources.common_referrers.clear();
        self.sources.forget();
        self.sums.take()
    }
}

impl Sources {
    #[inline]
    fn of(&mut self, hit: &Hit<'_>, is_other: bool, state: &RandomState) -> Source {
        let country = self.locator.country(hit.peer, &hit.visitor);
        let country = country.as_ref().map_or("", Country::as_str);
        let mut hasher = state.build_hasher();
        hasher.write_u32(hit.refused.map_or(0, |visit| visit as u32) << 1 | u32::from(is_other));
        for text in [hit.visitor.user_agent, hit.visitor.referer, country.as_bytes()] {
            hasher.write_u16(text.len().try_into().unwrap_or(u16::MAX));
            hasher.write(text);
        }
        let headers = hasher.finish();
        if let Some(source) = self.by_headers.get(&headers) {
            return source.clone();
        }
        let source = self.describe(hit, country, is_other, state);
        self.by_headers.insert(headers, source.clone());
        source
    }

    #[cold]
    fn describe(
        &mut self,
        hit: &Hit<'_>,
        country: &str,
        is_other: bool,
        hasher: &RandomState,
    ) -> Source {
        if self.devices.len() >= HEADERS_MAX {
            self.devices.clear();
        }
        let user_agent = hit.visitor.user_agent;
        let visit: Visit = hit.refused.unwrap_or_else(|| {
            let device = self.devices.entry(hasher.hash_one(user_agent));
            (*device.or_insert_with(|| Device::of(user_agent))).into()
        });
        let mut tally = Tally { visit: visit.into(), ..Tally::default() };
        if visit.is_click() {
            tally.country = country.into();
            if is_other {
                tally.referrer = OTHER.into()
            } else {
                write_referrer(hit.visitor.referer, &mut tally.referrer)
            }
        }
        let referrer = hasher.hash_one(&tally.referrer);
        let is_named = !is_other && !tally.referrer.is_empty();
        if is_named && self.common_referrers.len() < COMMON_REFERRERS {
            self.common_referrers.insert(referrer);
        }
        let is_rare = is_named && !self.common_referrers.contains(&referrer);
        let start = self.bytes.len();
        tally.encode_raw(&mut self.bytes);
        Source {
            bytes: start..self.bytes.len(),
            hash: hasher.hash_one(&self.bytes[start..]),
            rare_referrer: is_rare.then_some(referrer),
        }
    }

    fn forget(&mut self) {
        self.by_headers.clear();
        self.bytes.clear();
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;
    use atalho_link::{DomainId, KeyRef};

    use super::*;
    use crate::visitor::Visitor;

    #[test]
    fn a_flood_of_referrers_takes_no_room_and_costs_no_other_link_its_own() {
        let mut tallies = Tallies::new(Locator::default());
        for (slug, number) in (0..5000).map(|number| ("flooded", number)).chain([("calm", 7777); 3])
        {
            let key = KeyRef { domain: DomainId(0), slug: slug.as_bytes() };
            let referer = format!("https://r{number}.example/");
            let visitor = Visitor { referer: referer.as_bytes(), ..Visitor::default() };
            let hit = Hit { key, generation: 0, hour: 1, refused: None, peer: None, visitor };
            assert!(tallies.add_some(&mut [hit].into_iter()));
        }
        let bytes = tallies.take().unwrap();
        let mut rest = &bytes[..];
        let all =
            Vec::from_iter(std::iter::from_fn(|| Tally::decode_length_delimited(&mut rest).ok()));
        let count = |referrer| {
            all.iter()
                .find(|tally| tally.referrer == referrer)
                .map(|tally| (&*tally.slug, tally.count))
        };
        let [own, common] = limit("Referrers of a link in one of a node's batches").values();
        let named = own + common;
        assert_eq!(
            (all.len(), count(OTHER), count("r7777.example")),
            (named + 2, Some(("flooded", (5000 - named).try_into().unwrap())), Some(("calm", 3)))
        );
        assert_eq!(tallies.take(), None);
    }
}
