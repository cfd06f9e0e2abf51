//! Counts by hash, each beside its encoded tally. Only one table is large, and its lines can be asked
//! for ahead: a miss of the CPU's cache costs more than all the rest of counting.

use atalho_protocol::v1::Tally;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use super::Hit;

/// With this many sums, or bytes of them, they are flushed early.
const SUMS_MAX: usize = 50_000;
const BYTES_MAX: usize = 2 << 20;
/// So the table is under half full.
const SLOTS: usize = 1 << 17;
/// The numbers of two fields of `Tally`.
const SLUG: u32 = 2;
const COUNT: u32 = 8;

pub(super) struct Sums {
    /// Open addressing, from the low bits of a hash.
    slots: Vec<Slot>,
    sums: Vec<Sum>,
    /// Each sum's fields but its count, one after another.
    bytes: Vec<u8>,
    /// The last link's domain, generation and hour, which are most likely the next one's too.
    period: ([u32; 3], Vec<u8>),
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The high bits of the hash, so that other sums need no look.
    mark: u16,
    /// From one. Zero is an empty slot.
    number: u16,
}

struct Sum {
    hash: u64,
    count: u64,
    bytes: usize,
}

impl Default for Sums {
    fn default() -> Self {
        Self {
            slots: vec![Slot::default(); SLOTS],
            sums: Vec::new(),
            bytes: Vec::new(),
            period: Default::default(),
        }
    }
}

impl Sums {
    #[inline]
    pub(super) fn expect(&self, hash: u64) {
        atalho_kernel::prefetch(&self.slots[first_slot(hash)..][..1]);
    }

    /// Counts `hit`, whose `source` is the encoding of a tally's fields about visitors. Two
    /// encodings, one after the other, read as one message.
    #[inline]
    pub(super) fn add(&mut self, hash: u64, hit: &Hit<'_>, source: &[u8]) {
        let (mut place, mark) = (first_slot(hash), (hash >> 48) as u16);
        while let slot = self.slots[place]
            && let Some(index) = usize::from(slot.number).checked_sub(1)
        {
            if slot.mark == mark && self.sums[index].hash == hash {
                self.sums[index].count += 1;
                return;
            }
            place = (place + 1) % SLOTS;
        }
        let start = self.bytes.len();
        self.write_link(hit);
        self.bytes.extend_from_slice(source);
        self.sums.push(Sum { hash, count: 1, bytes: self.bytes.len() - start });
        self.slots[place] = Slot { mark, number: u16::try_from(self.sums.len()).unwrap_or(0) };
    }

    #[inline]
    fn write_link(&mut self, hit: &Hit<'_>) {
        let period @ [domain, generation, hour] = [hit.key.domain.0, hit.generation, hit.hour];
        if self.period.0 != period {
            let tally = Tally { domain, generation, hour, ..Tally::default() };
            self.period = (period, tally.encode_to_vec());
        }
        self.bytes.extend_from_slice(&self.period.1);
        // It is a link's slug, and so UTF-8.
        encode_key(SLUG, WireType::LengthDelimited, &mut self.bytes);
        encode_varint(hit.key.slug.len() as u64, &mut self.bytes);
        self.bytes.extend_from_slice(hit.key.slug);
    }

    pub(super) fn is_full(&self) -> bool {
        self.sums.len() >= SUMS_MAX || self.bytes.len() >= BYTES_MAX
    }

    /// Every sum as a `Tally` after its length, if there are any.
    pub(super) fn take(&mut self) -> Option<Vec<u8>> {
        if self.sums.is_empty() {
            return None;
        }
        let mut out = Vec::with_capacity(self.bytes.len() + 4 * self.sums.len());
        let mut rest = &self.bytes[..];
        for Sum { count, bytes, .. } in self.sums.drain(..) {
            encode_varint((bytes + 1 + encoded_len_varint(count)) as u64, &mut out);
            out.extend_from_slice(rest.split_off(..bytes).unwrap_or_default());
            encode_key(COUNT, WireType::Varint, &mut out);
            encode_varint(count, &mut out);
        }
        self.slots.fill(Slot::default());
        self.bytes.clear();
        Some(out)
    }
}

#[inline]
fn first_slot(hash: u64) -> usize {
    (hash % SLOTS as u64).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use atalho_link::{DomainId, KeyRef};

    use super::*;

    #[test]
    fn hashes_that_share_a_slot_and_a_mark_stay_apart_and_decode_as_tallies() {
        let long = "s".repeat(255);
        let tallies =
            [("a", 0, 1), (&*long, 7, 300), ("é", 7, 2)].map(|(slug, number, count)| Tally {
                slug: slug.into(),
                domain: number,
                generation: number * 2,
                hour: number * 70_000,
                country: "PT".into(),
                count,
                ..Tally::default()
            });
        let source = Tally { country: "PT".into(), ..Tally::default() }.encode_to_vec();
        let mut sums = Sums::default();
        for (tally, number) in tallies.iter().zip(0..) {
            let hit = Hit {
                key: KeyRef { domain: DomainId(tally.domain), slug: tally.slug.as_bytes() },
                generation: tally.generation,
                hour: tally.hour,
                refused: None,
                peer: None,
                visitor: Default::default(),
            };
            // The last slot, so that the search wraps around.
            (0..tally.count).for_each(|_| sums.add(number << 20 | 0xf_ffff, &hit, &source));
        }
        let expected = tallies.map(|tally| tally.encode_length_delimited_to_vec()).concat();
        let decode =
            |mut bytes: &[u8]| [(); 4].map(|()| Tally::decode_length_delimited(&mut bytes).ok());
        assert_eq!(decode(&sums.take().unwrap()), decode(&expected));
        assert_eq!(sums.take(), None);
    }
}
