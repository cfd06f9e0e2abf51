//! What a redirect tells the edge in front of us. Each vendor reads other headers, and some
//! misread those of the others, so a node speaks to one.

use atalho_snapshot::Tag;

use crate::Profile;

/// How long an edge may answer with a copy, in seconds. Together they never pass the link's expiry.
#[derive(Clone, Copy)]
pub(super) struct Lifetime {
    pub(super) fresh: u64,
    /// After that, while we fail.
    pub(super) stale: u64,
}

/// Writes whole header lines. No browser keeps a copy, since no purge would reach it.
#[inline]
pub(super) fn write<T: Iterator<Item = Tag>>(
    profile: Profile,
    lifetime: Lifetime,
    tags: impl FnOnce() -> T,
    out: &mut Vec<u8>,
) {
    const SHARED: &str = "Cache-Control: public, max-age=0, s-maxage=";
    let (opening, tagging, separator) = match profile {
        Profile::Generic => (SHARED, "", b' '),
        Profile::Varnish => (SHARED, "\r\nxkey:", b' '),
        Profile::CloudFront => (SHARED, "\r\nCache-Tag:", b','),
        Profile::Fastly => (
            "Cache-Control: public, max-age=0\r\nSurrogate-Control: max-age=",
            "\r\nSurrogate-Key:",
            b' ',
        ),
        // With `s-maxage`, it would serve no stale copy.
        Profile::Cloudflare => (
            "Cache-Control: public, max-age=0\r\nCloudflare-CDN-Cache-Control: max-age=",
            "\r\nCache-Tag:",
            b',',
        ),
    };
    out.extend_from_slice(opening.as_bytes());
    out.extend_from_slice(itoa::Buffer::new().format(lifetime.fresh).as_bytes());
    if profile != Profile::Generic {
        out.extend_from_slice(b", stale-if-error=");
        out.extend_from_slice(itoa::Buffer::new().format(lifetime.stale).as_bytes());
        out.extend_from_slice(tagging.as_bytes());
        for (index, tag) in tags().enumerate() {
            out.push(if index == 0 { b' ' } else { separator });
            out.extend_from_slice(&tag.hex());
        }
    }
    out.extend_from_slice(b"\r\n");
}
