//! Reading every link that matches, newest first and by the store alone.

use std::sync::Arc;

use atalho_analytics::Search;
use atalho_link::Key;
use atalho_model::{ApiError, Caller, Role};
use atalho_protocol::v1;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::{LinkPage, LinkReader};
use crate::repo::index::List;
use crate::services::shared::{READS_MAX, in_parts};

/// Of the index, in one read.
const LISTED_AT_ONCE: u32 = 8 * READS_MAX;
/// Each is a task, so that an export can use more than one core.
const PARTS_AT_ONCE: usize = 3;

struct Export {
    reader: Arc<LinkReader>,
    caller: Caller,
    search: Search,
    with_clicks: bool,
}

impl LinkReader {
    /// A few parts are read ahead of whoever takes them. A part may be empty.
    pub(crate) async fn export(
        self: &Arc<Self>,
        caller: &Caller,
        request: &v1::ListLinksRequest,
    ) -> Result<BoxStream<'static, Result<v1::ListLinksResponse, ApiError>>, ApiError> {
        let Some((search, paging)) = self.read_unsorted_request(caller, request).await? else {
            return Ok(stream::empty().boxed());
        };
        let (reader, with_clicks) = (self.clone(), request.clicks == Some(true));
        let export = Arc::new(Export { reader, caller: caller.clone(), search, with_clicks });
        let (lister, before) = (export.clone(), paging.after.map(|after| after.link_id));
        let listed = stream::try_unfold(before, move |before| lister.clone().list(before));
        let parts = listed.map_ok(|parts| stream::iter(parts).map(Ok)).try_flatten();
        Ok(parts
            .map_ok(move |links| export.clone().read(links))
            .try_buffered(PARTS_AT_ONCE)
            .boxed())
    }
}

type Part = Vec<(Key, String)>;

impl Export {
    /// The next parts, and the last of their ids.
    async fn list(
        self: Arc<Self>,
        before: Option<String>,
    ) -> Result<Option<(Vec<Part>, Option<String>)>, ApiError> {
        let (LinkReader { db, finder, .. }, Search { owner, tag, .. }) =
            (&*self.reader, &self.search);
        let list = List { owner: owner.as_deref(), tag: tag.as_deref() };
        let read = finder.read_list(&list, before.as_deref(), LISTED_AT_ONCE, &self.caller.owner);
        let links = db.unless_unavailable(read).await??;
        Ok(links
            .last()
            .map(|(_, id)| (in_parts(&links).map(Vec::from).collect(), Some(id.clone()))))
    }

    async fn read(self: Arc<Self>, links: Part) -> Result<v1::ListLinksResponse, ApiError> {
        let process = self.reader.process.clone();
        let task = process
            .spawn(async move { self.reader.db.unless_unavailable(self.present(&links)).await? });
        AbortOnDropHandle::new(task)
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Err(ApiError::stopping()))
    }

    async fn present(&self, links: &Part) -> Result<v1::ListLinksResponse, ApiError> {
        let Self { reader, caller, search, with_clicks } = self;
        let mut page = LinkPage::default();
        for (_, held) in reader.finder.read_links(links, &caller.owner).await? {
            match reader.sift(search, held) {
                Some(Ok(record)) => page.records.push(record),
                Some(Err(damaged)) => page.damaged.push(damaged),
                None => {}
            }
        }
        let clicks =
            if *with_clicks { reader.total_clicks(caller, &page).await? } else { Vec::new() };
        Ok(reader.present(page, clicks, |record| {
            let may_copy =
                caller.role >= Role::Editor && caller.must_act_for(&record.owner).is_ok();
            let password_hash =
                record.link.options.clauses().password().filter(|_| may_copy).map(String::from);
            v1::Link { password_hash, ..reader.presenter.present_for_export(record) }
        }))
    }
}
