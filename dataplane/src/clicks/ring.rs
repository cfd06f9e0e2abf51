//! Visits on their way from one serving thread, as bytes. Nothing here locks, waits or allocates.

use std::mem;
use std::net::{IpAddr, Ipv6Addr};

use atalho_link::{DomainId, KeyRef};
use atalho_protocol::v1::Visit;
use rtrb::{Consumer, Producer, RingBuffer};

use crate::visitor::Visitor;

/// A browser's visit takes about 200 bytes, so this is 0.2 s of a core that does nothing else.
const RING_BYTES: usize = 8 << 20;
/// Copied in at a time, and at the end of a turn. It is more than the longest visit.
const GATHER_BYTES: usize = 2 << 10;
/// Copied out at a time. It stays in the CPU's nearest cache.
const READ_BYTES: usize = 16 << 10;
/// A bot may name itself only at the end of a browser's user agent.
const USER_AGENT_BYTES: usize = 400;
/// A scheme, the longest host and a port.
const REFERER_BYTES: usize = 280;
const FORWARDED_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hit<'a> {
    pub(crate) key: KeyRef<'a>,
    pub(crate) generation: u32,
    pub(crate) hour: u32,
    /// None for a redirect.
    pub(crate) refused: Option<Visit>,
    pub(crate) peer: Option<IpAddr>,
    pub(crate) visitor: Visitor<'a>,
}

pub(crate) struct Recorder {
    ring: Producer<u8>,
    /// The visits that are not in the ring yet, and how many they are.
    gathered: Vec<u8>,
    visits: u64,
    dropped: u64,
}

pub(super) struct Reader {
    ring: Consumer<u8>,
    /// It may end in part of a record.
    bytes: Vec<u8>,
}

/// The visits at the front of some bytes.
pub(super) struct Hits<'a>(&'a [u8]);

pub(super) fn new() -> (Recorder, Reader) {
    let (producer, consumer) = RingBuffer::new(RING_BYTES);
    let gathered = Vec::with_capacity(2 * GATHER_BYTES);
    (
        Recorder { ring: producer, gathered, visits: 0, dropped: 0 },
        Reader { ring: consumer, bytes: Vec::new() },
    )
}

impl Recorder {
    #[inline]
    pub(crate) fn record(&mut self, hit: &Hit<'_>) {
        hit.write(&mut self.gathered);
        self.visits += 1;
        if self.gathered.len() >= GATHER_BYTES {
            self.dropped = self.hand_over();
        }
    }

    /// Passes on what was recorded. Returns how many visits have found the ring full since the last call.
    #[inline]
    pub(crate) fn hand_over(&mut self) -> u64 {
        let visits = mem::take(&mut self.visits);
        if visits > 0 && self.ring.push_entire_slice(&self.gathered).is_err() {
            self.dropped += visits;
        }
        self.gathered.clear();
        mem::take(&mut self.dropped)
    }
}

impl Reader {
    /// Shows some of what is waiting, and forgets the visits that `take` takes. Says whether there is more.
    pub(super) fn drain(&mut self, take: impl FnOnce(&mut Hits<'_>)) -> bool {
        let waiting = self.ring.slots();
        if let Ok(chunk) = self.ring.read_chunk(waiting.min(READ_BYTES)) {
            let (first, second) = chunk.as_slices();
            [first, second].into_iter().for_each(|part| self.bytes.extend_from_slice(part));
            chunk.commit_all();
        }
        let mut hits = Hits(&self.bytes);
        take(&mut hits);
        self.bytes.drain(..self.bytes.len() - hits.0.len());
        waiting > READ_BYTES
    }
}

impl<'a> Hit<'a> {
    /// Four numbers, the lengths of six texts, and the texts.
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let Visitor { user_agent, referer, country, forwarded_for } = self.visitor;
        let refused = self.refused.map_or(0, |visit| visit as u32);
        let numbers = [self.key.domain.0, self.generation, self.hour, refused];
        let peer = self.peer.map(|peer| match peer {
            IpAddr::V4(peer) => peer.to_ipv6_mapped().octets(),
            IpAddr::V6(peer) => peer.octets(),
        });
        let start = |text: &'a [u8], bytes: usize| &text[..text.len().min(bytes)];
        let texts = [
            self.key.slug,
            start(user_agent, USER_AGENT_BYTES),
            start(referer, REFERER_BYTES),
            start(country, 3),
            &forwarded_for[forwarded_for.len().saturating_sub(FORWARDED_BYTES)..],
            peer.as_ref().map_or(&[][..], |octets| octets),
        ];
        let lengths = texts.map(|text| {
            let [low, high, ..] = text.len().to_le_bytes();
            [low, high]
        });
        out.extend_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        out.extend_from_slice(lengths.as_flattened());
        for text in texts {
            // Most are empty, and a call to copy nothing is not free.
            if !text.is_empty() {
                out.extend_from_slice(text);
            }
        }
    }
}

impl<'a> Iterator for Hits<'a> {
    type Item = Hit<'a>;

    #[inline]
    fn next(&mut self) -> Option<Hit<'a>> {
        let (numbers, rest) = self.0.split_first_chunk::<16>()?;
        let (lengths, mut rest) = rest.split_first_chunk::<12>()?;
        let number = |index: usize| u32::from_le_bytes(numbers.as_chunks().0[index]);
        let mut text = |index: usize| {
            rest.split_off(..usize::from(u16::from_le_bytes(lengths.as_chunks().0[index])))
        };
        let key = KeyRef { domain: DomainId(number(0)), slug: text(0)? };
        let visitor = Visitor {
            user_agent: text(1)?,
            referer: text(2)?,
            country: text(3)?,
            forwarded_for: text(4)?,
        };
        let peer =
            <[u8; 16]>::try_from(text(5)?).ok().map(|octets| Ipv6Addr::from(octets).to_canonical());
        let refused =
            Visit::try_from(number(3).cast_signed()).ok().filter(|visit| !visit.is_click());
        self.0 = rest;
        Some(Hit { key, generation: number(1), hour: number(2), refused, peer, visitor })
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[test]
    fn every_visit_that_was_taken_comes_out_whole_and_a_full_ring_refuses() {
        let (mut recorder, mut reader) = new();
        let hit = |hour: u32| Hit {
            key: KeyRef { domain: DomainId(7), slug: b"slug" },
            generation: 3,
            hour,
            refused: hour.is_multiple_of(2).then_some(Visit::Blocked),
            peer: [None, Some([192, 0, 2, 1].into()), Some(Ipv6Addr::LOCALHOST.into())]
                [hour as usize % 3],
            visitor: Visitor {
                user_agent: &[b'u'; 400][hour as usize % 50..],
                referer: b"r",
                country: b"PT",
                forwarded_for: b"f",
            },
        };
        let bytes_of = |hours: std::ops::Range<u32>| {
            let mut bytes = Vec::new();
            hours.for_each(|hour| hit(hour).write(&mut bytes));
            bytes.len()
        };
        let room = limit("A serving thread's ring").value();
        let (mut written, mut read) = (0, 0);
        // The second round wraps around the ring's end.
        for _ in 0..2 {
            recorder.record(&hit(written));
            while recorder.hand_over() == 0 {
                written += 1;
                recorder.record(&hit(written));
            }
            assert!(bytes_of(read..written) <= room && bytes_of(read..written + 1) > room);
            // Also those that it passes on by itself are counted when there is no room for them.
            (0..100).for_each(|_| recorder.record(&hit(50)));
            assert_eq!(recorder.hand_over(), 100);
            while reader.drain(|hits| {
                for found in hits {
                    assert_eq!(found, hit(read));
                    read += 1;
                }
            }) {}
            assert!(read == written && read > 10_000);
        }
    }
}
