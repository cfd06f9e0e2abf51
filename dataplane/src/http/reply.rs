//! The bytes of an answer.

use std::io::Write;
use std::time::{Duration, SystemTime};

use atalho_link::{Redirect, Timestamp};

use super::pages::Page;
use super::request::{Afterwards, Method};

/// Every status that a node sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    MovedPermanently,
    Found,
    SeeOther,
    TemporaryRedirect,
    PermanentRedirect,
    BadRequest,
    Unauthorized,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Gone,
    UriTooLong,
    TooManyRequests,
    HeadTooLarge,
    NotImplemented,
    Unavailable,
}

impl Status {
    pub(crate) const ALL: [Self; 17] = {
        use Status::*;
        [
            Ok,
            MovedPermanently,
            Found,
            SeeOther,
            TemporaryRedirect,
            PermanentRedirect,
            BadRequest,
            Unauthorized,
            NotFound,
            MethodNotAllowed,
            RequestTimeout,
            Gone,
            UriTooLong,
            TooManyRequests,
            HeadTooLarge,
            NotImplemented,
            Unavailable,
        ]
    };

    /// The status line, and the headers that always go with it.
    #[inline]
    fn opening(self) -> &'static str {
        match self {
            Self::Ok => "HTTP/1.1 200 OK\r\n",
            Self::MovedPermanently => "HTTP/1.1 301 Moved Permanently\r\n",
            Self::Found => "HTTP/1.1 302 Found\r\n",
            Self::SeeOther => "HTTP/1.1 303 See Other\r\n",
            Self::TemporaryRedirect => "HTTP/1.1 307 Temporary Redirect\r\n",
            Self::PermanentRedirect => "HTTP/1.1 308 Permanent Redirect\r\n",
            Self::BadRequest => "HTTP/1.1 400 Bad Request\r\n",
            Self::Unauthorized => "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Form\r\n",
            Self::NotFound => "HTTP/1.1 404 Not Found\r\n",
            Self::MethodNotAllowed => "HTTP/1.1 405 Method Not Allowed\r\nAllow: GET, HEAD\r\n",
            Self::RequestTimeout => "HTTP/1.1 408 Request Timeout\r\n",
            Self::Gone => "HTTP/1.1 410 Gone\r\n",
            Self::UriTooLong => "HTTP/1.1 414 URI Too Long\r\n",
            Self::TooManyRequests => "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 60\r\n",
            Self::HeadTooLarge => "HTTP/1.1 431 Request Header Fields Too Large\r\n",
            Self::NotImplemented => "HTTP/1.1 501 Not Implemented\r\n",
            Self::Unavailable => "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n",
        }
    }

    pub(crate) fn code(self) -> &'static str {
        &self.opening()[9..12]
    }
}

impl From<Redirect> for Status {
    #[inline]
    fn from(redirect: Redirect) -> Self {
        match redirect {
            Redirect::MovedPermanently => Self::MovedPermanently,
            Redirect::Found => Self::Found,
            Redirect::Temporary => Self::TemporaryRedirect,
            Redirect::Permanent => Self::PermanentRedirect,
        }
    }
}

/// Writes answers, with a `Date` that is formatted once a second.
#[derive(Default)]
pub(super) struct Replies {
    second: u64,
    date: Vec<u8>,
}

impl Replies {
    #[inline]
    pub(super) fn set_time(&mut self, now: Timestamp) {
        let second = now.millis() / 1000;
        if second != self.second || self.date.is_empty() {
            self.second = second;
            self.date.clear();
            let date =
                httpdate::HttpDate::from(SystemTime::UNIX_EPOCH + Duration::from_secs(second));
            // Writing to a vector cannot fail.
            let _ = write!(self.date, "Date: {date}\r\n");
        }
    }

    #[inline]
    fn begin(&self, status: Status, afterwards: Afterwards, out: &mut Vec<u8>) {
        out.extend_from_slice(status.opening().as_bytes());
        out.extend_from_slice(&self.date);
        match afterwards {
            Afterwards::Keep => {}
            Afterwards::KeepAndSaySo => out.extend_from_slice(b"Connection: keep-alive\r\n"),
            Afterwards::Close => out.extend_from_slice(b"Connection: close\r\n"),
        }
    }

    /// `write_rest` writes the location, the end of its line, and any more headers.
    #[inline]
    pub(super) fn redirect(
        &self,
        status: Status,
        afterwards: Afterwards,
        out: &mut Vec<u8>,
        write_rest: impl FnOnce(&mut Vec<u8>),
    ) {
        self.begin(status, afterwards, out);
        out.extend_from_slice(b"Location: ");
        write_rest(out);
        out.extend_from_slice(b"Content-Length: 0\r\n\r\n");
    }

    /// A redirect that is no link's. The path may be a link in a moment, so no cache may keep it.
    pub(super) fn domain_fallback(
        &self,
        is_unsure: bool,
        afterwards: Afterwards,
        out: &mut Vec<u8>,
        write_location: impl FnOnce(&mut Vec<u8>),
    ) {
        self.redirect(Status::Found, afterwards, out, |out| {
            write_location(out);
            out.extend_from_slice(b"\r\nCache-Control: private, no-store\r\n");
            if is_unsure {
                out.extend_from_slice(b"Atalho-Unsure: 1\r\n");
            }
        });
    }

    pub(super) fn page(
        &self,
        page: Page<'_>,
        method: Method,
        afterwards: Afterwards,
        out: &mut Vec<u8>,
    ) {
        self.begin(page.status, afterwards, out);
        out.extend_from_slice(b"Cache-Control: private, no-store\r\nContent-Type: ");
        out.extend_from_slice(page.kind.as_bytes());
        out.extend_from_slice(b"\r\nContent-Length: ");
        out.extend_from_slice(itoa::Buffer::new().format(page.body.len()).as_bytes());
        out.extend_from_slice(b"\r\n\r\n");
        if method != Method::Head {
            out.extend_from_slice(page.body.as_bytes());
        }
    }
}
