//! What a host and a path mean: a link, or one of a domain's own answers.

use atalho_link::{
    Clause, Clauses, Domain, DomainId, FORWARDING_SEGMENTS_MAX, KeyRef, PathBuffer, Spellings,
    State, Target, Timestamp, forwardings,
};
use atalho_snapshot::{BlockRead, FetchedBlock, Found, Lookup, TargetBuffer, View};

use super::pages::Page;
use super::request::Request;
use crate::deny::DenyList;

/// For one request: its spellings, a preview, and the links that might forward it.
pub(super) const LOOKUPS_MAX: usize = Spellings::MAX + 1 + FORWARDING_SEGMENTS_MAX;

/// Where there is a link, it is the resolver's last.
pub(super) enum Meaning<'a> {
    /// An active link without options.
    Link,
    /// One with options, and how many bytes at the end of the path it forwards.
    Optional(usize),
    /// An expired link that has a target for that.
    Fallback,
    /// The page that shows where an active link leads.
    Preview,
    /// A link that has ended or is blocked.
    Gone(State, Page<'a>),
    Page(Page<'a>),
    /// A domain's redirect for `/` or for a miss, and whether the path and query go along.
    Detour(&'a Target, bool),
}

/// The room that resolving takes.
#[derive(Default)]
pub(super) struct Resolver {
    pub(super) last: LastLink,
    /// The path had punctuation after the slug, and so may become another link at any time.
    pub(super) was_trimmed: bool,
    paths: PathBuffer,
}

#[derive(Default)]
pub(super) struct LastLink {
    pub(super) found: Found,
    pub(super) target: TargetBuffer,
    /// It is the best guess for the next request's too.
    pub(super) domain: DomainId,
    slug: Vec<u8>,
}

impl LastLink {
    #[inline]
    pub(super) fn key(&self) -> KeyRef<'_> {
        KeyRef { domain: self.domain, slug: &self.slug }
    }
}

/// What the lookups of one request share.
struct Search<'a, 'r> {
    view: &'a View,
    domain: &'a Domain,
    denied: &'r DenyList,
    request: &'r Request<'r>,
    fetched: &'r [FetchedBlock],
    now: Timestamp,
}

impl Resolver {
    /// An error names the block that must be read first.
    #[inline]
    pub(super) fn resolve<'a>(
        &mut self,
        request: &Request<'_>,
        (view, denied): (&'a View, &DenyList),
        fetched: &[FetchedBlock],
        now: Timestamp,
    ) -> Result<Meaning<'a>, BlockRead> {
        let Some(domain) = view.rules().domain_for(request.host) else {
            // The deltas that were lost may have registered it.
            let page = if view.lost_deltas() { Page::UNAVAILABLE } else { Page::UNKNOWN };
            return Ok(Meaning::Page(page));
        };
        if let Some(file) = file(domain, request.path) {
            return Ok(Meaning::Page(file));
        }
        let search = Search { view, domain, denied, request, fetched, now };
        (self.last.domain, self.was_trimmed) = (domain.id, false);
        for slug in self.paths.spellings(request.path, domain.case_insensitive) {
            if let Some(meaning) = search.meaning_of(slug, &mut self.last)? {
                return Ok(meaning);
            }
            self.was_trimmed |= !slug.ends_with(b"/");
        }
        self.resolve_miss(&search)
    }

    fn resolve_miss<'a>(&mut self, search: &Search<'a, '_>) -> Result<Meaning<'a>, BlockRead> {
        let mut exactly = |path| {
            let slug = self.paths.spellings(path, search.domain.case_insensitive).next();
            let meaning = slug.map_or(Ok(None), |slug| search.meaning_of(slug, &mut self.last))?;
            Ok(meaning.map(|meaning| {
                (meaning, self.last.target.options().is_some_and(Clauses::forward_path))
            }))
        };
        match search.request.path.strip_suffix(b"+").map_or(Ok(None), &mut exactly)? {
            Some((Meaning::Link | Meaning::Optional(_), _)) => return Ok(Meaning::Preview),
            Some((Meaning::Fallback, _)) => {
                return Ok(Meaning::Page(Page::EXPIRED.or_own(&search.domain.gone_page)));
            }
            Some((meaning, _)) => return Ok(meaning),
            None => {}
        }
        for (slug, rest) in forwardings(search.request.path) {
            match exactly(slug)? {
                Some((Meaning::Optional(_), true)) => {
                    return Ok(Meaning::Optional(rest.len()));
                }
                Some((Meaning::Page(page), _)) if page.status == Page::UNAVAILABLE.status => {
                    return Ok(Meaning::Page(page));
                }
                Some((meaning, true)) => return Ok(meaning),
                _ => {}
            }
        }
        Ok(search.miss())
    }
}

impl<'a> Search<'a, '_> {
    /// None if `slug` has no link.
    #[inline]
    fn meaning_of(
        &self,
        slug: &[u8],
        last: &mut LastLink,
    ) -> Result<Option<Meaning<'a>>, BlockRead> {
        let Self { view, domain, denied, .. } = *self;
        match view.find(KeyRef { domain: domain.id, slug }, self.fetched, &mut last.target) {
            Lookup::Found(link) if !link.behaviour.withdrawn => last.found = link,
            Lookup::Found(_) | Lookup::Absent => return Ok(None),
            Lookup::Unavailable => return Ok(Some(Meaning::Page(Page::UNAVAILABLE))),
            Lookup::OnDisk(read) => return Err(read),
        }
        let link = &last.found;
        let (rules, options) = (view.rules(), last.target.options());
        let stops = |owner, target| rules.blocks(owner, target) || denied.stops(owner, target);
        let stopped = stops(link.behaviour.owner, last.target.as_bytes())
            || denied.stops_slug(slug, domain, self.request.host, rules)
            || options.is_some_and(|options| {
                options.targets().any(|target| stops(None, target.as_bytes()))
            });
        last.slug.clear();
        last.slug.extend_from_slice(slug);
        let state = if stopped { State::Blocked } else { link.behaviour.state(self.now) };
        let gone = |page: Page<'a>| Meaning::Gone(state, page.or_own(&domain.gone_page));
        Ok(Some(match (state, options) {
            (State::Active, None) => Meaning::Link,
            (State::Active, Some(options))
                if options.iter().any(|clause| matches!(clause, Clause::Unknown(_))) =>
            {
                Meaning::Page(Page::UNAVAILABLE)
            }
            (State::Active, Some(_)) => Meaning::Optional(0),
            (State::Scheduled, _) => self.miss(),
            (State::Expired, Some(options)) if options.expired().is_some() => Meaning::Fallback,
            (State::Expired, _) => gone(Page::EXPIRED),
            (State::Deleted, _) => gone(Page::DELETED),
            (State::Blocked, _) => gone(Page::BLOCKED),
        }))
    }

    fn miss(&self) -> Meaning<'a> {
        match self.domain.detour(self.request.path) {
            Some((url, keeps_path)) => Meaning::Detour(url, keeps_path),
            None => Meaning::Page(Page::UNKNOWN.or_own(&self.domain.not_found_page)),
        }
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
