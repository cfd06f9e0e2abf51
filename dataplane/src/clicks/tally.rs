//! Adds up the visits that are alike. A visitor's address and user agent go no further than this.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use atalho_link::{Country, Device, OTHER, write_referrer};
use atalho_protocol::v1::{Tally, Visit};
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::Hit;
use crate::Locator;

/// With this many sums, or bytes of them, they are flushed early.
const SUMS_MAX: usize = 50_000;
const BYTES_MAX: usize = 2 << 20;
/// The first referrers after a flush are most likely the common ones, and every link has room for them.
const COMMON_REFERRERS: usize = 32;
/// Beyond those, for one link. So a flood of referrers blurs only the link that it is sent to.
const OWN_REFERRERS_MAX: u8 = 100;
const HEADERS_MAX: usize = 4096;

/// What a tally says of the visitors, as opposed to the link.
struct Source {
    /// Those fields, encoded. Two encodings, one after the other, read as one message.
    bytes: Box<[u8]>,
    hash: u64,
    /// The hash of its referrer, unless that is a common one.
    rare_referrer: Option<u64>,
}

/// Every table is keyed by hashes, and a usual visit looks into only one large one: a miss of the
/// CPU's cache costs more than all the rest.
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
    devices: HashMap<u64, Device>,
    common_referrers: HashSet<u64>,
}

#[derive(Default)]
struct Sums {
    places: HashMap<u64, usize>,
    /// Each one's length in `bytes`, and its count.
    counts: Vec<(usize, u64)>,
    bytes: Vec<u8>,
    link: Tally,
}

impl Tallies {
    pub(super) fn new(locator: Locator) -> Self {
        Self { sources: Sources { locator, ..Sources::default() }, ..Self::default() }
    }

    pub(super) fn add(&mut self, hit: &Hit<'_>) {
        let link = self.hasher.hash_one((hit.key.domain.0, hit.generation, hit.hour, hit.key.slug));
        let mut source = self.sources.of(hit, false, &self.hasher);
        if let Some(referrer) = source.rare_referrer {
            let known = self.rare_referrers_of_link.entry(link).or_default();
            if *known < OWN_REFERRERS_MAX {
                *known += u8::from(self.rare_referrers.insert((link, referrer)));
            } else if !self.rare_referrers.contains(&(link, referrer)) {
                source = self.sources.of(hit, true, &self.hasher);
            }
        }
        self.sums.add(self.hasher.hash_one((link, source.hash)), hit, source);
    }

    pub(super) fn is_full(&self) -> bool {
        self.sums.counts.len() >= SUMS_MAX || self.sums.bytes.len() >= BYTES_MAX
    }

    /// Every sum as a `Tally` after its length, if there are any.
    pub(super) fn take(&mut self) -> Option<Vec<u8>> {
        self.rare_referrers.clear();
        self.rare_referrers_of_link.clear();
        self.sources.common_referrers.clear();
        self.sources.by_headers.clear();
        Some(self.sums.take()).filter(|out| !out.is_empty())
    }
}

impl Sources {
    fn of(&mut self, hit: &Hit<'_>, is_blurred: bool, hasher: &RandomState) -> &Source {
        if self.by_headers.len() >= HEADERS_MAX {
            self.by_headers.clear();
        }
        if self.devices.len() >= HEADERS_MAX {
            self.devices.clear();
        }
        let (visitor, country) = (&hit.visitor, self.locator.country(hit.peer, &hit.visitor));
        let (country, user_agent) =
            (country.as_ref().map_or("", Country::as_str), hasher.hash_one(visitor.user_agent));
        let headers =
            hasher.hash_one((user_agent, hit.refused, is_blurred, visitor.referer, country));
        self.by_headers.entry(headers).or_insert_with(|| {
            let mut device = || {
                *self.devices.entry(user_agent).or_insert_with(|| Device::of(visitor.user_agent))
            };
            let visit: Visit = hit.refused.unwrap_or_else(|| device().into());
            let mut tally = Tally { visit: visit.into(), ..Tally::default() };
            if visit.is_click() {
                tally.country = country.into();
                if is_blurred {
                    tally.referrer = OTHER.into()
                } else {
                    write_referrer(visitor.referer, &mut tally.referrer)
                }
            }
            let (referrer, common) = (hasher.hash_one(&tally.referrer), &mut self.common_referrers);
            let is_named = !is_blurred && !tally.referrer.is_empty();
            if is_named && common.len() < COMMON_REFERRERS {
                common.insert(referrer);
            }
            let (rare_referrer, bytes) = (
                (is_named && !common.contains(&referrer)).then_some(referrer),
                tally.encode_to_vec(),
            );
            Source { hash: hasher.hash_one(&bytes), bytes: bytes.into(), rare_referrer }
        })
    }
}

impl Sums {
    fn add(&mut self, hash: u64, hit: &Hit<'_>, source: &Source) {
        match self.places.entry(hash) {
            Entry::Occupied(place) => self.counts[*place.get()].1 += 1,
            Entry::Vacant(place) => {
                let (link, start) = (&mut self.link, self.bytes.len());
                (link.domain, link.generation, link.hour) =
                    (hit.key.domain.0, hit.generation, hit.hour);
                str::from_utf8(hit.key.slug).unwrap_or_default().clone_into(&mut link.slug);
                link.encode_raw(&mut self.bytes);
                self.bytes.extend_from_slice(&source.bytes);
                place.insert(self.counts.len());
                self.counts.push((self.bytes.len() - start, 1));
            }
        }
    }

    fn take(&mut self) -> Vec<u8> {
        let (mut out, mut rest) =
            (Vec::with_capacity(self.bytes.len() + 4 * self.counts.len()), &self.bytes[..]);
        for (length, count) in self.counts.drain(..) {
            let (fields, count) =
                (rest.split_off(..length).unwrap_or_default(), Tally { count, ..Tally::default() });
            // A vector always has room.
            let _ = prost::encode_length_delimiter(length + count.encoded_len(), &mut out);
            out.extend_from_slice(fields);
            count.encode_raw(&mut out);
        }
        self.places.clear();
        self.bytes.clear();
        out
    }
}

#[cfg(test)]
mod tests {
    use atalho_link::{DomainId, KeyRef};

    use super::*;
    use crate::visitor::Visitor;

    #[test]
    fn a_flood_of_referrers_takes_no_room_and_blurs_no_other_link() {
        let mut tallies = Tallies::new(Locator::default());
        for (slug, number) in (0..5000).map(|number| ("flooded", number)).chain([("calm", 7777); 3])
        {
            let (key, referer) = (
                KeyRef { domain: DomainId(0), slug: slug.as_bytes() },
                format!("https://r{number}.example/"),
            );
            let visitor = Visitor { referer: referer.as_bytes(), ..Visitor::default() };
            tallies.add(&Hit { key, generation: 0, hour: 1, refused: None, peer: None, visitor });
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
        assert_eq!(
            (all.len(), count(OTHER), count("r7777.example")),
            (134, Some(("flooded", 4868)), Some(("calm", 3)))
        );
        assert_eq!(tallies.take(), None);
    }
}
