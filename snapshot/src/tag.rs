//! The names under which an edge keeps a redirect, and by which it is told to drop it.

use std::fmt;

use atalho_link::{DomainId, Host, KeyRef, OwnerMark};
use siphasher::sip::SipHasher13;

use crate::Identity;

/// A host is tagged under this many of its last labels, each with those after it. A block of a longer
/// name purges a little more than it must.
const LABELS_MAX: usize = 4;

/// A keyed hash, so that it tells nothing and cannot be guessed. It is written in lower-case hex,
/// since two CDNs ignore case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(u64);

impl Tag {
    /// Its text.
    #[inline]
    pub fn hex(self) -> [u8; 16] {
        std::array::from_fn(|index| {
            b"0123456789abcdef"
                [usize::from(self.0.to_be_bytes()[index / 2] >> (4 - index % 2 * 4) & 15)]
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Makes one cluster's tags.
#[derive(Clone, Copy)]
pub struct Tagger([u64; 2]);

impl From<Identity> for Tagger {
    #[inline]
    fn from(identity: Identity) -> Self {
        Self(identity.hash_key)
    }
}

impl Tagger {
    /// Every redirect has this one.
    #[inline]
    pub fn everything(self) -> Tag {
        self.tag(1, 0, b"")
    }

    /// The redirects of one domain.
    #[inline]
    pub fn domain(self, domain: DomainId) -> Tag {
        self.tag(2, domain.0, b"")
    }

    /// Those of one key, under whatever path, query and alias they were asked for.
    #[inline]
    pub fn link(self, key: KeyRef<'_>) -> Tag {
        self.tag(3, key.domain.0, key.slug)
    }

    /// Those of one owner.
    #[inline]
    pub fn owner(self, OwnerMark(mark): OwnerMark) -> Tag {
        self.tag(4, 0, &mark.get().to_le_bytes())
    }

    /// Those that lead to a host or under it. It takes two tags, if the host has two spellings.
    pub fn host(self, host: &Host) -> impl Iterator<Item = Tag> {
        host.spellings().filter_map(move |name| self.hosts(name.as_bytes()).last())
    }

    /// Every tag of a redirect.
    #[inline]
    pub fn all(
        self,
        key: KeyRef<'_>,
        owner: Option<OwnerMark>,
        target: &[u8],
    ) -> impl Iterator<Item = Tag> {
        let always = [self.link(key), self.domain(key.domain), self.everything()];
        always
            .into_iter()
            .chain(owner.map(|mark| self.owner(mark)))
            .chain(self.hosts(Host::in_url(target)))
    }

    /// From the last label on to the whole name.
    #[inline]
    fn hosts(self, host: &[u8]) -> impl Iterator<Item = Tag> {
        let starts = (0..host.len()).rev().filter(|&start| start == 0 || host[start - 1] == b'.');
        starts.take(LABELS_MAX).map(move |start| self.tag(5, 0, &host[start..]))
    }

    /// No kind is zero, so that no tag gives away where a key is in the snapshot.
    #[inline]
    fn tag(self, kind: u64, domain: u32, name: &[u8]) -> Tag {
        let [first, second] = self.0;
        Tag(SipHasher13::new_with_keys(first ^ kind, second ^ u64::from(domain)).hash(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_block_of_a_host_names_a_tag_of_every_target_that_it_stops() {
        let tagger = Tagger([1, 2]);
        assert_eq!(tagger.everything().hex(), tagger.everything().to_string().as_bytes());
        for (host, target, reaches) in [
            ("example", "https://a.b.c.d.e.example/", true),
            ("e.example", "https://a.e.example.:8/", true),
            ("b.c.d.e.example", "https://a.b.c.d.e.example/", true),
            ("192.0.2.1", "http://[::ffff:c000:201]/", true),
            ("e.example", "https://note.example/e.example", false),
            ("example", "tel:1", false),
        ] {
            let host = host.parse().unwrap();
            let tags = Vec::from_iter(tagger.all(
                KeyRef { domain: DomainId(0), slug: b"a" },
                None,
                target.as_bytes(),
            ));
            assert_eq!(tagger.host(&host).any(|tag| tags.contains(&tag)), reaches, "{target}");
        }
    }
}
