//! The PROXY protocol, versions 1 and 2.

use std::net::IpAddr;

use ppp::{PartialResult, v1, v2};

const TEXT_PREFIX: &[u8] = b"PROXY ";
const TEXT_BYTES_MAX: usize = 107;
/// Room for any load balancer's extensions.
const BINARY_BYTES_MAX: usize = 4096;

#[derive(Debug, PartialEq)]
pub(super) enum Header {
    Partial,
    /// It names no client when the proxy speaks for itself, as in a health check.
    Whole {
        length: usize,
        client: Option<IpAddr>,
    },
    Wrong,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        if TEXT_PREFIX.starts_with(&bytes[..bytes.len().min(TEXT_PREFIX.len())]) {
            Self::parse_text(&bytes[..bytes.len().min(TEXT_BYTES_MAX)])
        } else {
            Self::parse_binary(&bytes[..bytes.len().min(BINARY_BYTES_MAX)])
        }
    }

    fn parse_text(bytes: &[u8]) -> Self {
        let Some(end) = memchr::memchr(b'\n', bytes) else {
            return if bytes.len() < TEXT_BYTES_MAX { Self::Partial } else { Self::Wrong };
        };
        let client = match v1::Header::try_from(&bytes[..=end]).map(|header| header.addresses) {
            Ok(v1::Addresses::Tcp4(ends)) => Some(ends.source_address.into()),
            Ok(v1::Addresses::Tcp6(ends)) => Some(ends.source_address.into()),
            Ok(v1::Addresses::Unknown) => None,
            Err(_) => return Self::Wrong,
        };
        Self::Whole { length: end + 1, client }
    }

    fn parse_binary(bytes: &[u8]) -> Self {
        let header = match v2::Header::try_from(bytes) {
            Ok(header) => header,
            Err(error) if error.is_incomplete() && bytes.len() < BINARY_BYTES_MAX => {
                return Self::Partial;
            }
            Err(_) => return Self::Wrong,
        };
        let client = match (header.command, header.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => Some(ends.source_address.into()),
            (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => Some(ends.source_address.into()),
            _ => None,
        };
        Self::Whole { length: header.len(), client }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_partial_until_its_last_byte_and_no_change_to_it_panics() {
        let binary = |rest: &[u8]| [b"\r\n\r\n\0\r\nQUIT\n", rest].concat();
        for (header, client) in [
            (b"PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n".to_vec(), "192.0.2.1"),
            (b"PROXY TCP6 2001:db8::1 ::1 1 443\r\n".to_vec(), "2001:db8::1"),
            (b"PROXY UNKNOWN\r\n".to_vec(), ""),
            (
                binary(b"\x21\x11\0\x10\xc0\0\x02\x01\xc0\0\x02\x02\0\x01\x01\xbb\x04\0\x01x"),
                "192.0.2.1",
            ),
            (binary(b"\x20\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\0\x01\x01\xbb"), ""),
            (binary(b"\x20\0\0\0"), ""),
        ] {
            let whole = Header::Whole { length: header.len(), client: client.parse().ok() };
            assert_eq!(Header::parse(&[&header[..], b"GET / HTTP/1.1\r\n"].concat()), whole);
            for (at, byte) in (0..header.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
            {
                assert_eq!(Header::parse(&header[..at]), Header::Partial);
                Header::parse(&[&header[..at], &[byte], &header[at + 1..]].concat());
            }
        }
        let endless = [binary(b"\x21\x11\xff\xff"), vec![0; BINARY_BYTES_MAX]].concat();
        for wrong in
            [&b"G"[..], b"POST", b"\x16\x03", b"PROXY TCP4 x\r\n", &b"PROXY ".repeat(20), &endless]
        {
            assert_eq!(Header::parse(wrong), Header::Wrong);
        }
    }
}
