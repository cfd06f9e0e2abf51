//! Visits on their way from one serving thread, as bytes. Nothing here locks, waits or allocates.

use std::net::{IpAddr, Ipv6Addr};

use atalho_link::{DomainId, KeyRef};
use atalho_protocol::v1::Visit;
use rtrb::{Consumer, Producer, RingBuffer};

use crate::visitor::Visitor;

/// A browser's visit takes about 200 bytes, so this is 0.2 s of a core that does nothing else.
const RING_BYTES: usize = 8 << 20;
/// Copied out at a time. It stays in the CPU's cache.
const READ_BYTES: usize = 64 << 10;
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
    record: Vec<u8>,
}

pub(super) struct Reader {
    ring: Consumer<u8>,
    /// It may end in part of a record.
    bytes: Vec<u8>,
}

pub(super) fn new() -> (Recorder, Reader) {
    let (producer, consumer) = RingBuffer::new(RING_BYTES);
    (
        Recorder { ring: producer, record: Vec::with_capacity(2048) },
        Reader { ring: consumer, bytes: Vec::new() },
    )
}

impl Recorder {
    /// False if the ring is full.
    #[inline]
    pub(crate) fn record(&mut self, hit: &Hit<'_>) -> bool {
        self.record.clear();
        hit.write(&mut self.record);
        self.ring.push_entire_slice(&self.record).is_ok()
    }
}

impl Reader {
    /// Hands over some of what is waiting. Says whether there is more.
    pub(super) fn drain(&mut self, mut each: impl FnMut(Hit<'_>)) -> bool {
        let waiting = self.ring.slots();
        if let Ok(chunk) = self.ring.read_chunk(waiting.min(READ_BYTES)) {
            let (first, second) = chunk.as_slices();
            [first, second].into_iter().for_each(|part| self.bytes.extend_from_slice(part));
            chunk.commit_all();
        }
        let mut rest = &self.bytes[..];
        while let Some((hit, after)) = Hit::read(rest) {
            each(hit);
            rest = after;
        }
        self.bytes.drain(..self.bytes.len() - rest.len());
        waiting > READ_BYTES
    }
}

impl<'a> Hit<'a> {
    /// Four numbers, and then six texts, each after its length.
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let Visitor { user_agent, referer, country, forwarded_for } = self.visitor;
        let numbers = [
            self.key.domain.0,
            self.generation,
            self.hour,
            self.refused.map_or(0, |visit| visit as u32),
        ];
        out.extend_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        let peer = self.peer.map(|peer| match peer {
            IpAddr::V4(peer) => peer.to_ipv6_mapped().octets(),
            IpAddr::V6(peer) => peer.octets(),
        });
        let start = |text: &'a [u8], bytes: usize| &text[..text.len().min(bytes)];
        for text in [
            self.key.slug,
            start(user_agent, USER_AGENT_BYTES),
            start(referer, REFERER_BYTES),
            start(country, 3),
            &forwarded_for[forwarded_for.len().saturating_sub(FORWARDED_BYTES)..],
            peer.as_ref().map_or(&[][..], |octets| octets),
        ] {
            out.extend_from_slice(&text.len().to_le_bytes()[..2]);
            out.extend_from_slice(text);
        }
    }

    /// The first, and the bytes after it, if it is all here.
    fn read(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (numbers, mut rest) = bytes.split_first_chunk::<16>()?;
        let [domain, generation, hour, refused] =
            std::array::from_fn(|index| u32::from_le_bytes(numbers.as_chunks().0[index]));
        let mut text = || {
            let (length, after) = rest.split_first_chunk()?;
            let text;
            (text, rest) = after.split_at_checked(u16::from_le_bytes(*length).into())?;
            Some(text)
        };
        let key = KeyRef { domain: DomainId(domain), slug: text()? };
        let visitor = Visitor {
            user_agent: text()?,
            referer: text()?,
            country: text()?,
            forwarded_for: text()?,
        };
        let peer =
            <[u8; 16]>::try_from(text()?).ok().map(|octets| Ipv6Addr::from(octets).to_canonical());
        let refused = Visit::try_from(refused.cast_signed()).ok().filter(|visit| !visit.is_click());
        Some((Self { key, generation, hour, refused, peer, visitor }, rest))
    }
}

#[cfg(test)]
mod tests {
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
        let (mut written, mut read) = (0, 0);
        // The second round wraps around the ring's end.
        for _ in 0..2 {
            while recorder.record(&hit(written)) {
                written += 1;
            }
            while reader.drain(|found| {
                assert_eq!(found, hit(read));
                read += 1;
            }) {}
            assert!(read == written && read > 10_000);
        }
    }
}
