//! Listing links. An index of the store or the catalogue says which, and each is then read from the store.

use atalho_analytics::{Order, Paging, Rank, Search};
use atalho_link::Key;
use atalho_model::{ApiError, Caller, EXAMINED_MAX, Record, Role, given, page_size};
use atalho_protocol::v1;

use super::LinkReader;
use super::catalogue::TOTAL_MAX;
use super::filter::may_admit;
use super::order::{read_order, read_token, token_of};
use crate::repo::KeyState;
use crate::repo::index::List;
use crate::services::shared::{READS_MAX, in_parts};

/// A page of very large links ends early.
const PAGE_BYTES_MAX: usize = 4 << 20;

/// One page of a list.
#[derive(Default)]
pub(crate) struct LinkPage {
    pub(crate) records: Vec<Record>,
    /// The links that may belong on it, but whose rows cannot be read.
    pub(crate) damaged: Vec<(Key, ApiError)>,
    pub(crate) next_page_token: Option<String>,
}

/// A page that is being filled.
struct Draft<'a> {
    search: &'a Search,
    paging: &'a Paging,
    page: LinkPage,
    /// Those of each record, as the order counts them.
    clicks: Vec<u64>,
    bytes: usize,
    /// Of the last link that was looked at.
    last: Option<Rank>,
}

impl LinkReader {
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        request: v1::ListLinksRequest,
    ) -> Result<v1::ListLinksResponse, ApiError> {
        let list = async {
            let Some((search, paging)) = self.read_request(caller, &request).await? else {
                return Ok(v1::ListLinksResponse { total: Some(0), ..Default::default() });
            };
            let mut draft = Draft::new(&search, &paging);
            let total = self.fill(caller, &mut draft).await?;
            let clicks = match (request.clicks, &paging.order) {
                // A list goes on without them.
                (Some(true), Order::Newest) => {
                    self.total_clicks(caller, &draft.page).await.unwrap_or_default()
                }
                (_, Order::Newest) => Vec::new(),
                _ => draft.clicks,
            };
            Ok(v1::ListLinksResponse {
                total: total.map(|total| total.min(TOTAL_MAX) as u64),
                total_is_lower_bound: total > Some(TOTAL_MAX),
                ..self.present(draft.page, clicks, |record| self.presenter.present(record))
            })
        };
        self.calls.run("list", caller, Role::Viewer, list).await
    }

    /// Some links that the caller may see, and the token of the next page, by the store alone.
    pub(crate) async fn page(
        &self,
        caller: &Caller,
        request: &v1::ListLinksRequest,
    ) -> Result<LinkPage, ApiError> {
        let Some((search, paging)) = self.read_unsorted_request(caller, request).await? else {
            return Ok(LinkPage::default());
        };
        let mut draft = Draft::new(&search, &paging);
        self.fill_from_index(caller, &mut draft).await?;
        Ok(draft.page)
    }

    pub(super) async fn read_unsorted_request(
        &self,
        caller: &Caller,
        request: &v1::ListLinksRequest,
    ) -> Result<Option<(Search, Paging)>, ApiError> {
        if given(&request.sort).is_some() {
            return Err(ApiError::invalid("sort", "an export is always newest first"));
        }
        self.read_request(caller, request).await
    }

    /// None if it asks for links that the caller may not see.
    async fn read_request(
        &self,
        caller: &Caller,
        request: &v1::ListLinksRequest,
    ) -> Result<Option<(Search, Paging)>, ApiError> {
        let (now, limit) = (self.process.now(), page_size(request.page_size)? as usize);
        let order = read_order(request, now)?;
        let after =
            given(&request.page_token).map(|token| read_token(token, &order)).transpose()?;
        let paging = Paging { order, after, limit, total_max: TOTAL_MAX + 1 };
        Ok(self.filters.read(caller, request, now).await?.map(|search| (search, paging)))
    }

    /// Returns the total, unless the catalogue is unavailable.
    async fn fill(
        &self,
        caller: &Caller,
        draft: &mut Draft<'_>,
    ) -> Result<Option<usize>, ApiError> {
        let (search, paging) = (draft.search, draft.paging);
        let ask = |limit| {
            self.catalogue.search(caller, search.clone(), Paging { limit, ..paging.clone() })
        };
        let is_newest = paging.order == Order::Newest;
        // The store has an index of each owner's and each tag's links.
        if is_newest && search.words.is_empty() && search.state.is_none() && search.domain.is_none()
        {
            let (counted, filled) = tokio::join!(ask(0), self.fill_from_index(caller, draft));
            return filled.map(|()| counted.ok().map(|matches| matches.total));
        }
        let matches = match ask(paging.limit + 1).await {
            Err(_) if is_newest => return self.fill_from_index(caller, draft).await.map(|()| None),
            matches => matches?,
        };
        for links in matches.links.chunks(READS_MAX as usize) {
            let wanted = links.iter().map(|(link, rank)| (link.key.clone(), rank.link_id.clone()));
            let found = self.finder.read_links(&Vec::from_iter(wanted), &caller.owner).await?;
            for ((_, rank), (_, held)) in links.iter().zip(found) {
                if !self.offer(draft, rank.clone(), held) {
                    return Ok(Some(matches.total));
                }
            }
        }
        if matches.links.len() > paging.limit {
            draft.cut_short();
        }
        Ok(Some(matches.total))
    }

    async fn fill_from_index(
        &self,
        caller: &Caller,
        draft: &mut Draft<'_>,
    ) -> Result<(), ApiError> {
        let list = List { owner: draft.search.owner.as_deref(), tag: draft.search.tag.as_deref() };
        // The first read is enough for a page unless the filter drops some.
        let mut limit = (draft.paging.limit + 1).try_into().unwrap_or(READS_MAX);
        let mut examined = 0;
        while examined < EXAMINED_MAX {
            let before = draft.last.as_ref().map(|last| last.link_id.as_str());
            let links = self.finder.read_list(&list, before, limit, &caller.owner).await?;
            if links.is_empty() {
                return Ok(());
            }
            (examined, limit) = (examined + links.len(), limit.max(READS_MAX));
            for some in in_parts(&links) {
                let offer = |(link_id, held)| self.offer(draft, Rank { clicks: 0, link_id }, held);
                if !self.finder.read_links(some, &caller.owner).await?.into_iter().all(offer) {
                    return Ok(());
                }
            }
        }
        draft.cut_short();
        Ok(())
    }

    /// Adds a link if it belongs on the page. False if it does, and the page is full.
    fn offer(&self, draft: &mut Draft<'_>, rank: Rank, held: KeyState) -> bool {
        match self.sift(draft.search, held) {
            Some(Ok(record)) => {
                if draft.page.records.len() == draft.paging.limit || draft.bytes >= PAGE_BYTES_MAX {
                    draft.cut_short();
                    return false;
                }
                draft.bytes += record.weight();
                draft.clicks.push(rank.clicks);
                draft.page.records.push(record);
            }
            Some(Err(damaged)) => draft.page.damaged.push(damaged),
            None => {}
        }
        draft.last = Some(rank);
        true
    }

    /// The link if it matches, or its key and its damage if it may.
    pub(super) fn sift(
        &self,
        search: &Search,
        mut held: KeyState,
    ) -> Option<Result<Record, (Key, ApiError)>> {
        let record = held.record.take()?;
        match held.unless_damaged() {
            Ok(_) => self.filters.admits(search, &record).then_some(Ok(record)),
            Err(damage) => {
                may_admit(search, &record).then(|| Err((record.link.key, damage.into())))
            }
        }
    }

    pub(super) async fn total_clicks(
        &self,
        caller: &Caller,
        page: &LinkPage,
    ) -> Result<Vec<u64>, ApiError> {
        let _permit = self.tenant_limits.permit(&caller.owner).await;
        self.stats.total_clicks(&page.records).await
    }

    /// `clicks` has each link's, or none.
    pub(super) fn present(
        &self,
        LinkPage { records, damaged, next_page_token }: LinkPage,
        clicks: Vec<u64>,
        present: impl Fn(Record) -> v1::Link,
    ) -> v1::ListLinksResponse {
        let mut clicks = clicks.into_iter();
        let links =
            records.into_iter().map(|record| v1::Link { clicks: clicks.next(), ..present(record) });
        let left_out = damaged.iter().map(|(key, _)| self.resolver.short_url(key)).collect();
        v1::ListLinksResponse {
            links: links.collect(),
            next_page_token,
            left_out,
            ..Default::default()
        }
    }
}

impl<'a> Draft<'a> {
    fn new(search: &'a Search, paging: &'a Paging) -> Self {
        let (page, last) = (LinkPage::default(), paging.after.clone());
        Self { search, paging, page, clicks: Vec::new(), bytes: 0, last }
    }

    /// Ends it with the token of the next.
    fn cut_short(&mut self) {
        self.page.next_page_token = self.last.take().map(|last| token_of(last, &self.paging.order));
    }
}
