//! What a host and a path mean: a link, or one of a domain's own answers.

use atalho_link::{Domain, DomainId, KeyRef, PathBuffer, State, Target, Timestamp};
use atalho_snapshot::{BlockRead, FetchedBlock, Found, Lookup, TargetBuffer, View};

use super::reply::Page;
use super::request::Request;
use crate::deny::DenyList;

pub(super) enum Meaning<'a> {
    /// An active link. Its key and target are in the resolver.
    Link(Found),
    /// A link that has ended or is blocked. Its key is in the resolver.
    Gone(Found, State, Page<'a>),
    Page(Page<'a>),
    /// A domain's redirect for `/` or for a miss, and whether the path and query go along.
    Detour(&'a Target, bool),
}

/// The room that resolving takes.
#[derive(Default)]
pub(super) struct Resolver {
    pub(super) target: TargetBuffer,
    /// The domain of the last request, which is the best guess for the next.
    pub(super) last_domain: DomainId,
    /// The path had punctuation after the slug, and so may become another link at any time.
    pub(super) was_trimmed: bool,
    slug: Vec<u8>,
    paths: PathBuffer,
}

impl Resolver {
    /// The key of the last link that was found.
    #[inline]
    pub(super) fn key(&self) -> KeyRef<'_> {
        KeyRef { domain: self.last_domain, slug: &self.slug }
    }

    /// An error names the block that must be read first.
    #[inline]
    pub(super) fn resolve<'a>(
        &mut self,
        request: &Request<'_>,
        (view, denied): (&'a View, &DenyList),
        fetched: &[FetchedBlock],
        now: Timestamp,
    ) -> Result<Meaning<'a>, BlockRead> {
        let rules = view.rules();
        let Some(domain) = rules.domain_for(request.host) else {
            // The deltas that were lost may have registered it.
            let page = if view.lost_deltas() { Page::UNAVAILABLE } else { Page::UNKNOWN };
            return Ok(Meaning::Page(page));
        };
        if let Some(file) = file(domain, request.path) {
            return Ok(Meaning::Page(file));
        }
        self.last_domain = domain.id;
        self.was_trimmed = false;
        for slug in self.paths.spellings(request.path, domain.case_insensitive) {
            let key = KeyRef { domain: domain.id, slug };
            let link = match view.find(key, fetched, &mut self.target) {
                Lookup::Found(link) => link,
                Lookup::Absent => {
                    self.was_trimmed |= !slug.ends_with(b"/");
                    continue;
                }
                Lookup::Unavailable => return Ok(Meaning::Page(Page::UNAVAILABLE)),
                Lookup::OnDisk(read) => return Err(read),
            };
            let (owner, target) = (link.behaviour.owner, self.target.as_bytes());
            let stopped = rules.blocks(owner, target)
                || denied.stops(owner, target)
                || denied.stops_slug(slug, domain, request.host, rules);
            self.slug.clear();
            self.slug.extend_from_slice(slug);
            let state = if stopped { State::Blocked } else { link.behaviour.state(now) };
            let gone = match state {
                State::Active => return Ok(Meaning::Link(link)),
                State::Scheduled => break,
                State::Expired => Page::EXPIRED,
                State::Deleted => Page::DELETED,
                State::Blocked => Page::BLOCKED,
            };
            return Ok(Meaning::Gone(link, state, gone.or_own(&domain.gone_page)));
        }
        Ok(match domain.detour(request.path) {
            Some((url, keeps_path)) => Meaning::Detour(url, keeps_path),
            None => Meaning::Page(Page::UNKNOWN.or_own(&domain.not_found_page)),
        })
    }
}

#[inline]
fn file<'a>(domain: &'a Domain, path: &[u8]) -> Option<Page<'a>> {
    if domain.files.is_empty() {
        return None;
    }
    let (path, body) = domain.files.get_key_value(str::from_utf8(path).ok()?)?;
    Some(Page::file(path, body))
}
