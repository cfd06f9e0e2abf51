//! The bytes of an answer. Nothing that a visitor sent is ever put in a page.

use std::io::Write;
use std::time::{Duration, SystemTime};

use atalho_link::{Redirect, Timestamp};

use super::request::{Afterwards, Method};

/// Every status that a node sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    MovedPermanently,
    Found,
    TemporaryRedirect,
    PermanentRedirect,
    BadRequest,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Gone,
    UriTooLong,
    HeadTooLarge,
    NotImplemented,
    Unavailable,
}

impl Status {
    pub(crate) const ALL: [Self; 14] = {
        use Status::*;
        [
            Ok,
            MovedPermanently,
            Found,
            TemporaryRedirect,
            PermanentRedirect,
            BadRequest,
            NotFound,
            MethodNotAllowed,
            RequestTimeout,
            Gone,
            UriTooLong,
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
            Self::TemporaryRedirect => "HTTP/1.1 307 Temporary Redirect\r\n",
            Self::PermanentRedirect => "HTTP/1.1 308 Permanent Redirect\r\n",
            Self::BadRequest => "HTTP/1.1 400 Bad Request\r\n",
            Self::NotFound => "HTTP/1.1 404 Not Found\r\n",
            Self::MethodNotAllowed => "HTTP/1.1 405 Method Not Allowed\r\nAllow: GET, HEAD\r\n",
            Self::RequestTimeout => "HTTP/1.1 408 Request Timeout\r\n",
            Self::Gone => "HTTP/1.1 410 Gone\r\n",
            Self::UriTooLong => "HTTP/1.1 414 URI Too Long\r\n",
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

/// An answer that is not a redirect. No cache may keep it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Page<'a> {
    pub(super) status: Status,
    kind: &'static str,
    body: &'a str,
}

macro_rules! page {
    ($status:ident, $text:literal) => {
        Page {
            status: Status::$status,
            kind: "text/html; charset=utf-8",
            body: concat!(
                "<!doctype html><html lang=en><meta name=viewport content=\"width=device-width\">",
                "<meta name=color-scheme content=\"light dark\"><title>",
                $text,
                "</title>",
                "<p style=\"font:1.3rem system-ui;text-align:center;margin:35vh 1rem\">",
                $text,
                "</p>\n"
            ),
        }
    };
}

impl<'a> Page<'a> {
    pub(super) const READY: Self = page!(Ok, "Ready.");
    pub(super) const NOT_READY: Self = page!(Unavailable, "Not ready.");
    pub(super) const UNKNOWN: Self = page!(NotFound, "There is no such link.");
    pub(super) const EXPIRED: Self = page!(Gone, "This link has expired.");
    pub(super) const DELETED: Self = page!(Gone, "This link was deleted.");
    pub(super) const BLOCKED: Self = page!(Gone, "This link was blocked.");
    pub(super) const WRONG_METHOD: Self = page!(MethodNotAllowed, "Only GET and HEAD work here.");
    pub(super) const UNAVAILABLE: Self =
        page!(Unavailable, "This link cannot be looked up just now. Try again.");
    pub(super) const BUSY: Self =
        page!(Unavailable, "The server has too many connections. Try again.");
    pub(super) const TOO_SLOW: Self = page!(RequestTimeout, "The request took too long to arrive.");

    /// The same answer with a domain's own page, if it has one.
    pub(super) fn or_own(self, html: &'a Option<String>) -> Self {
        Self { body: html.as_deref().unwrap_or(self.body), ..self }
    }

    /// One of a domain's files. Apple's has no extension, and must be sent as JSON.
    pub(super) fn file(path: &str, body: &'a str) -> Self {
        let is_json = path.ends_with(".json") || path.ends_with("/apple-app-site-association");
        let kind = if is_json { "application/json" } else { "text/plain; charset=utf-8" };
        Self { status: Status::Ok, kind, body }
    }

    /// The page for a request that could not be parsed.
    pub(super) fn refusing(status: Status) -> Self {
        match status {
            Status::UriTooLong => page!(UriTooLong, "The request line is over 16 KiB."),
            Status::HeadTooLarge => {
                page!(HeadTooLarge, "The request has over 64 KiB of headers, or over 500.")
            }
            Status::NotImplemented => {
                page!(NotImplemented, "That transfer coding is not supported.")
            }
            _ => page!(BadRequest, "The request is not valid HTTP/1.1."),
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
    pub(super) fn detour(&self, location: &[&[u8]], afterwards: Afterwards, out: &mut Vec<u8>) {
        self.redirect(Status::Found, afterwards, out, |out| {
            location.iter().for_each(|part| out.extend_from_slice(part));
            out.extend_from_slice(b"\r\nCache-Control: no-store\r\n");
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
        out.extend_from_slice(b"Cache-Control: no-store\r\nContent-Type: ");
        out.extend_from_slice(page.kind.as_bytes());
        out.extend_from_slice(b"\r\nContent-Length: ");
        out.extend_from_slice(itoa::Buffer::new().format(page.body.len()).as_bytes());
        out.extend_from_slice(b"\r\n\r\n");
        if method != Method::Head {
            out.extend_from_slice(page.body.as_bytes());
        }
    }
}
