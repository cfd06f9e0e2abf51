//! Listing links.

use atalho_link::{State, Timestamp};
use atalho_protocol::v1;
use futures_util::future::try_join_all;

use super::index::{ID_CHARACTERS, List};
use super::{Links, input};
use crate::error::{ApiError, InField};
use crate::keys::Caller;
use crate::record::{Record, key_of};

const PAGE_SIZE: u32 = 50;
const PAGE_SIZE_MAX: u32 = 1000;
/// Links that one call looks at. A filter that matches few gets a short page and a token.
const EXAMINED_MAX: usize = 10_000;
/// Links read side by side.
const READS_MAX: u32 = 128;

struct Filter<'a> {
    owner: Option<&'a str>,
    tag: Option<&'a str>,
    state: Option<State>,
    text: Option<String>,
    now: Timestamp,
}

impl Filter<'_> {
    fn admits(&self, record: &Record) -> bool {
        let link = &record.link;
        let texts = [link.key.slug.as_str(), link.target.as_str()].into_iter();
        let mut texts = texts.chain(record.title.iter().chain(&record.tags).map(String::as_str));
        self.owner.is_none_or(|owner| record.owner == owner)
            && self.tag.is_none_or(|tag| record.tags.iter().any(|held| held == tag))
            && self.state.is_none_or(|state| link.behaviour.state(self.now) == state)
            && self.text.as_ref().is_none_or(|q| texts.any(|text| text.to_lowercase().contains(q)))
    }
}

impl Links {
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        request: v1::ListLinksRequest,
    ) -> Result<v1::ListLinksResponse, ApiError> {
        fn given(field: &Option<String>) -> Option<&str> {
            field.as_deref().filter(|text| !text.is_empty())
        }
        self.call("list", caller, async {
            self.check_domain_field(request.domain.as_deref())?;
            let size = request.page_size.unwrap_or(PAGE_SIZE);
            if !(1..=PAGE_SIZE_MAX).contains(&size) {
                return Err(ApiError::invalid(
                    "page_size",
                    format_args!("it must be 1 to {PAGE_SIZE_MAX}"),
                ));
            }
            let token = given(&request.page_token);
            if token.is_some_and(|id| {
                id.len() != ID_CHARACTERS || !id.bytes().all(|b| b.is_ascii_hexdigit())
            }) {
                return Err(ApiError::invalid("page_token", "it is not a next_page_token of ours"));
            }
            given(&request.tag).map(input::check_tag).transpose().in_field("tag")?;
            let filter = Filter {
                owner: given(&request.owner),
                tag: given(&request.tag),
                state: given(&request.state).map(str::parse).transpose().in_field("state")?,
                text: given(&request.q).map(str::to_lowercase),
                now: self.instance.process.now(),
            };
            self.page(&filter, size, token.map(String::from)).await
        })
        .await
    }

    async fn page(
        &self,
        filter: &Filter<'_>,
        size: u32,
        mut last: Option<String>,
    ) -> Result<v1::ListLinksResponse, ApiError> {
        let list = filter.tag.map(List::Tag).or(filter.owner.map(List::Owner)).unwrap_or(List::All);
        let (mut links, mut examined) = (Vec::new(), 0);
        while examined < EXAMINED_MAX {
            // The first read is enough for a page unless the filter drops some.
            let limit = if examined == 0 { READS_MAX.min(size + 1) } else { READS_MAX };
            let rows = self.instance.index.next(&list, last.as_deref(), limit).await?;
            if rows.is_empty() {
                return Ok(v1::ListLinksResponse { links, next_page_token: None });
            }
            examined += rows.len();
            let keys = Vec::from_iter(
                rows.iter().map(|row| key_of(row.short_id.as_deref().unwrap_or_default())),
            );
            for (row, held) in rows
                .into_iter()
                .zip(try_join_all(keys.iter().map(|key| self.instance.held(key))).await?)
            {
                if let Some(record) =
                    held.record.filter(|record| record.id == row.item && filter.admits(record))
                {
                    if links.len() == size as usize {
                        return Ok(v1::ListLinksResponse { links, next_page_token: last });
                    }
                    links.push(self.present(record));
                }
                last = Some(row.item);
            }
        }
        Ok(v1::ListLinksResponse { links, next_page_token: last })
    }
}
