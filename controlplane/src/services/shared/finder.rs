//! Finding the link that a request names, and the links on a list.

use std::sync::Arc;

use atalho_link::{Key, PathBuffer};
use atalho_model::{ApiError, Caller, Code, Record, key_of};
use atalho_protocol::v1;
use atalho_store::StoreError;

use super::domains::DomainResolver;
use super::tenant_limits::TenantLimits;
use crate::handles::Handles;
use crate::repo::index::{IndexRow, LinkIndex, List};
use crate::repo::{KeyState, LinkRepo};

/// Links read side by side.
pub(crate) const READS_MAX: u32 = 128;

pub(crate) struct LinkFinder {
    index: Arc<LinkIndex>,
    link_repo: Arc<LinkRepo>,
    tenant_limits: Arc<TenantLimits>,
    resolver: Arc<DomainResolver>,
}

impl LinkFinder {
    pub(crate) fn new(
        handles: &Handles,
        tenant_limits: &Arc<TenantLimits>,
        resolver: &Arc<DomainResolver>,
    ) -> Arc<Self> {
        Arc::new(Self {
            index: handles.index.clone(),
            link_repo: handles.link_repo.clone(),
            tenant_limits: tenant_limits.clone(),
            resolver: resolver.clone(),
        })
    }

    pub(crate) async fn find(
        &self,
        caller: &Caller,
        request: &v1::LinkRequest,
    ) -> Result<Record, ApiError> {
        let (record, held) = self.visible(caller, &self.key_of(request).await?).await?;
        held.unless_damaged()?;
        Ok(record)
    }

    /// The key that a slug and a domain name, or a short URL.
    pub(crate) async fn key_of(&self, request: &v1::LinkRequest) -> Result<Key, ApiError> {
        let in_url = || {
            let (domain, path) = self.resolver.locate(&request.slug)?;
            let mut buffer = PathBuffer::default();
            let slug = buffer.spellings(path.trim_end_matches('/').as_bytes(), false).next()?;
            domain.key(str::from_utf8(slug).ok()?).ok()
        };
        let domain = self.resolver.find_domain(request.domain.as_deref()).await?;
        domain.key(&request.slug).ok().or_else(in_url).ok_or_else(|| no_link(&request.slug))
    }

    /// The link of `key`, perhaps salvaged, and what else is held. Another owner's link gets
    /// the very answer that a missing one does.
    pub(crate) async fn visible(
        &self,
        caller: &Caller,
        key: &Key,
    ) -> Result<(Record, KeyState), ApiError> {
        let mut held = self.link_repo.get_or_salvage(key).await?;
        let record = held
            .record
            .take()
            .filter(|record| caller.sees(&record.owner) && !record.link.behaviour.withdrawn);
        Ok((record.ok_or_else(|| no_link(key.slug.as_str()))?, held))
    }

    /// How many of an owner's links pass `test`.
    pub(crate) async fn count_links(
        &self,
        owner: &str,
        test: impl Fn(&Record) -> bool,
    ) -> Result<i64, StoreError> {
        let list = List { owner: Some(owner), tag: None };
        let mut last = None;
        let mut count = 0;
        loop {
            let mut found = self.read_list(&list, last.as_deref(), READS_MAX, owner).await?;
            count += found
                .iter()
                .map(|(_, held)| i64::from(held.record.as_ref().is_some_and(&test)))
                .sum::<i64>();
            let Some((id, _)) = found.pop() else { return Ok(count) };
            last = Some(id);
        }
    }

    /// The next ids on a list, each with its link if that still has its key. It uses the permits of
    /// the owner `reader`.
    pub(crate) async fn read_list(
        &self,
        list: &List<'_>,
        before: Option<&str>,
        limit: u32,
        reader: &str,
    ) -> Result<Vec<(String, KeyState)>, StoreError> {
        let rows = {
            let _permit = self.tenant_limits.permit(reader).await;
            self.index.next(list, before, limit).await?
        };
        let link = |IndexRow { item, short_id, .. }| (key_of(&short_id.unwrap_or_default()), item);
        self.read_links(rows.into_iter().map(link).collect(), reader).await
    }

    /// The same for these keys and ids.
    pub(crate) async fn read_links(
        &self,
        links: Vec<(Key, String)>,
        reader: &str,
    ) -> Result<Vec<(String, KeyState)>, StoreError> {
        let read = |(key, id): (Key, String)| async move {
            let _permit = self.tenant_limits.permit(reader).await;
            let mut held = self.link_repo.get_or_salvage(&key).await?;
            held.record.take_if(|record| record.id != id && held.damaged.is_empty());
            Ok((id, held))
        };
        futures_util::future::try_join_all(links.into_iter().map(read)).await
    }
}

fn no_link(name: &str) -> ApiError {
    Code::NotFound.because(format_args!("there is no link {name:?}"))
}
