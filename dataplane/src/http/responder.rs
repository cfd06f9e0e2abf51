//! The answer to one request. Each serving thread has one responder, which owns all the room that
//! answering takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use atalho_link::{DomainId, KeyRef, PathBuffer, State, Timestamp};
use atalho_snapshot::{BlockRead, FetchedBlock, Found, KeyHash, Lookup, TargetBuffer, Views};
use memchr::memmem::Finder;

use super::Status;
use super::pool::Pool;
use super::query::Names;
use super::reply::{Page, Replies};
use super::request::{Afterwards, Method, Request};
use crate::Serving;
use crate::health::Health;
use crate::metrics::Counters;

/// How long after a change a link keeps the short cache time.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// Blocks prefetched at a time. More would push the first out of the CPU's cache.
const PREFETCH_MAX: usize = 256;

pub(crate) struct Responder {
    pub(crate) serving: Serving,
    pub(crate) health: Arc<Health>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) pool: Pool,
    /// Empty lists for the blocks that one request waits for.
    pub(super) spare_lists: Vec<Vec<FetchedBlock>>,
    /// The time of this turn, by the monotonic clock and by the calendar.
    pub(super) instant: Instant,
    now: Timestamp,
    leased: bool,
    views: Views,
    replies: Replies,
    paths: PathBuffer,
    target: TargetBuffer,
    names: Names,
    expected: Vec<KeyHash>,
    end_of_head: Finder<'static>,
}

impl Responder {
    pub(crate) fn new(
        serving: Serving,
        views: Views,
        health: Arc<Health>,
        counters: Arc<Counters>,
    ) -> Self {
        let mut responder = Self {
            serving,
            health,
            counters,
            pool: Pool::default(),
            spare_lists: Vec::new(),
            instant: Instant::now(),
            now: Timestamp::ZERO,
            leased: false,
            views,
            replies: Replies::default(),
            paths: PathBuffer::default(),
            target: TargetBuffer::default(),
            names: Names::default(),
            expected: Vec::with_capacity(PREFETCH_MAX),
            end_of_head: Finder::new(b"\r\n\r\n"),
        };
        responder.set_time(responder.instant, Timestamp::now());
        responder
    }

    /// Begins a turn. An idle thread calls this too, to let go of old views.
    #[inline]
    pub(crate) fn set_time(&mut self, instant: Instant, now: Timestamp) {
        (self.instant, self.now, self.leased) = (instant, now, self.health.is_leased(instant));
        self.replies.set_time(now);
        self.views.latest();
    }

    /// Glances at bytes that are about to be answered, and starts loading the links that they seem
    /// to ask for. It is only a guess: no answer depends on it.
    #[inline]
    pub(crate) fn prefetch<'a>(&mut self, inputs: impl Iterator<Item = &'a [u8]>) {
        /// No request is shorter, so with less than this left there is no next one.
        const REQUEST_BYTES_MIN: usize = 24;
        let view = self.views.latest();
        self.expected.clear();
        for mut input in inputs {
            while let (Some(rest), true) =
                (input.strip_prefix(b"GET /"), self.expected.len() < PREFETCH_MAX)
            {
                let (slug, rest) = rest.split_at(memchr::memchr2(b' ', b'?', rest).unwrap_or(0));
                self.expected.push(view.hash(KeyRef { domain: DomainId::DEFAULT, slug }));
                let searched = &rest[..rest.len().saturating_sub(REQUEST_BYTES_MIN)];
                input = self.end_of_head.find(searched).map_or(&[], |end| &rest[end + 4..]);
            }
        }
        view.prefetch(&self.expected);
    }

    /// Writes the answer to `request`, or names the block that must be read before it can.
    #[inline]
    pub(super) fn answer(
        &mut self,
        request: &Request<'_>,
        fetched: &[FetchedBlock],
        out: &mut Vec<u8>,
    ) -> Result<(), BlockRead> {
        let page = match self.resolve(request.path, fetched)? {
            Ok(link)
                if request.method != Method::Other || link.behaviour.redirect.keeps_method() =>
            {
                self.redirect(request, &link, out);
                return Ok(());
            }
            Err(page) if request.method != Method::Other || page.status == Status::Unavailable => {
                page
            }
            _ => Page::WRONG_METHOD,
        };
        self.page(page, request.method, request.afterwards, out);
        Ok(())
    }

    /// The active link that `path` means, or else the page to show.
    #[inline]
    fn resolve(
        &mut self,
        path: &[u8],
        fetched: &[FetchedBlock],
    ) -> Result<Result<Found, Page>, BlockRead> {
        let view = self.views.latest();
        if path == b"-/ready" {
            return Ok(Err(if self.health.is_ready(view) { Page::READY } else { Page::NOT_READY }));
        }
        for slug in self.paths.spellings(path) {
            let link = match view.find(
                KeyRef { domain: DomainId::DEFAULT, slug },
                fetched,
                &mut self.target,
            ) {
                Lookup::Found(link) => link,
                Lookup::Absent => continue,
                Lookup::Unavailable => return Ok(Err(Page::UNAVAILABLE)),
                Lookup::OnDisk(read) => return Err(read),
            };
            return Ok(match link.behaviour.state(self.now) {
                State::Active => Ok(link),
                State::Scheduled => Err(Page::UNKNOWN),
                State::Expired => Err(Page::EXPIRED),
                State::Deleted => Err(Page::DELETED),
                State::Blocked => Err(Page::BLOCKED),
            });
        }
        Ok(Err(Page::UNKNOWN))
    }

    #[inline]
    fn redirect(
        &mut self,
        request: &Request<'_>,
        Found { version, behaviour }: &Found,
        out: &mut Vec<u8>,
    ) {
        let Serving { edge_ttl, edge_fresh_ttl, count_clicks, .. } = self.serving;
        let settled = self.leased && self.now.since(version.changed_at()) >= FRESH_FOR;
        let ttl = if settled { edge_ttl } else { edge_fresh_ttl.min(edge_ttl) };
        let ttl = behaviour.expires_at.map_or(ttl, |end| ttl.min(end.since(self.now)));

        let status = Status::from(behaviour.redirect);
        self.replies.redirect(status, request.afterwards, ttl.as_secs(), out, |out| {
            self.names.write_location(
                self.target.as_bytes(),
                request.query,
                behaviour.forward_query,
                out,
            );
        });
        self.counters.responses[status as usize].add(1);
        self.counters.clicks.add(u64::from(count_clicks && request.method != Method::Head));
    }

    pub(super) fn page(
        &self,
        page: Page,
        method: Method,
        afterwards: Afterwards,
        out: &mut Vec<u8>,
    ) {
        self.replies.page(page, method, afterwards, out);
        self.counters.responses[page.status as usize].add(1);
    }
}
