//! Adds up the visits that are alike. A visitor's address and user agent go no further than this.

use std::hash::BuildHasher;

use atalho_link::{Country, Device, OTHER, write_referrer};
use atalho_protocol::v1::Tally;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::Hit;
use crate::Locator;

/// With this many sums, or bytes of them, they are flushed early.
const SUMS_MAX: usize = 50_000;
const BYTES_MAX: usize = 2 << 20;
/// For one link between two flushes. So a flood of referrers blurs only the link that it is sent to.
const REFERRERS_MAX: u8 = 100;
const USER_AGENTS_MAX: usize = 4096;

pub(super) struct Tallies {
    locator: Locator,
    /// By the encoding of a tally without its count.
    sums: HashMap<Box<[u8]>, u64>,
    bytes: usize,
    /// These three are keyed by hashes.
    referrers: HashSet<(u64, u64)>,
    referrers_of_link: HashMap<u64, u8>,
    devices: HashMap<u64, Device>,
    hasher: RandomState,
    tally: Tally,
    key: Vec<u8>,
}

impl Tallies {
    pub(super) fn new(locator: Locator) -> Self {
        let (sums, referrers, referrers_of_link, devices, hasher, tally, key) = Default::default();
        Self { locator, sums, bytes: 0, referrers, referrers_of_link, devices, hasher, tally, key }
    }

    pub(super) fn add(&mut self, hit: &Hit<'_>) {
        let visit = hit.refused.unwrap_or_else(|| self.device(hit.visitor.user_agent).into());
        let country =
            visit.is_click().then(|| self.locator.country(hit.peer, &hit.visitor)).flatten();
        let tally = &mut self.tally;
        (tally.domain, tally.generation, tally.hour, tally.visit) =
            (hit.key.domain.0, hit.generation, hit.hour, visit.into());
        str::from_utf8(hit.key.slug).unwrap_or_default().clone_into(&mut tally.slug);
        country.as_ref().map_or("", Country::as_str).clone_into(&mut tally.country);
        tally.referrer.clear();
        if visit.is_click() {
            write_referrer(hit.visitor.referer, &mut tally.referrer);
            if !self.tally.referrer.is_empty() && !self.has_room_for_referrer() {
                OTHER.clone_into(&mut self.tally.referrer);
            }
        }

        self.key.clear();
        // A vector always has room.
        let _ = self.tally.encode(&mut self.key);
        if let Some(sum) = self.sums.get_mut(&self.key[..]) {
            *sum += 1;
        } else {
            self.sums.insert(self.key[..].into(), 1);
            self.bytes += self.key.len();
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.sums.len() >= SUMS_MAX || self.bytes >= BYTES_MAX
    }

    /// Every sum as a `Tally` after its length, if there are any.
    pub(super) fn take(&mut self) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity(std::mem::take(&mut self.bytes) + 4 * self.sums.len());
        for (key, count) in self.sums.drain() {
            // Two encodings, one after the other, read as one message with the fields of both.
            let count = Tally { count, ..Tally::default() };
            let _ = prost::encode_length_delimiter(key.len() + count.encoded_len(), &mut out);
            out.extend_from_slice(&key);
            let _ = count.encode(&mut out);
        }
        self.referrers.clear();
        self.referrers_of_link.clear();
        Some(out).filter(|out| !out.is_empty())
    }

    fn device(&mut self, user_agent: &[u8]) -> Device {
        if self.devices.len() >= USER_AGENTS_MAX {
            self.devices.clear();
        }
        *self
            .devices
            .entry(self.hasher.hash_one(user_agent))
            .or_insert_with(|| Device::of(user_agent))
    }

    fn has_room_for_referrer(&mut self) -> bool {
        let link = self.hasher.hash_one((self.tally.domain, &self.tally.slug));
        let (pair, known) = (
            (link, self.hasher.hash_one(&self.tally.referrer)),
            self.referrers_of_link.entry(link).or_default(),
        );
        if *known < REFERRERS_MAX && self.referrers.insert(pair) {
            *known += 1;
        }
        self.referrers.contains(&pair)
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
            (102, Some(("flooded", 4900)), Some(("calm", 3)))
        );
        assert_eq!(tallies.take(), None);
    }
}
