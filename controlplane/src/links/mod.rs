//! The calls that concern links. This file finds a link, and shows it.

mod bulk;
mod change;
mod claim;
mod commit;
mod countries;
mod create;
mod export;
mod held;
mod idempotency;
pub(crate) mod import;
pub(crate) mod index;
mod input;
mod list;
mod loops;
mod options;
mod password;
mod qr;
mod routing;
mod scratch;

use atalho_link::{APPEND, Key, PathBuffer, State, Timestamp};
use atalho_model::{ApiError, Caller, Code, Record, Role, phase};
use atalho_protocol::v1;
pub(crate) use change::{Action, Wanted};
pub(crate) use held::Held;
pub(crate) use idempotency::{Idempotency, IdempotencyRow};
pub use import::imported_link;
pub(crate) use input::check_tag;
pub(crate) use options::field_of;
pub(crate) use routing::KnownLinks;

use crate::service::Service;

impl Service {
    pub(crate) async fn get(
        &self,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Result<v1::Link, ApiError> {
        self.call("get", caller, Role::Viewer, async {
            let _turn = self.shares.turn(&caller.owner).await;
            Ok(self.present(self.find(caller, &request).await?))
        })
        .await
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
    async fn key_of(&self, request: &v1::LinkRequest) -> Result<Key, ApiError> {
        let in_url = || {
            let (domain, path) = self.locate(&request.slug)?;
            let mut buffer = PathBuffer::default();
            let slug = buffer.spellings(path.trim_end_matches('/').as_bytes(), false).next()?;
            domain.key(str::from_utf8(slug).ok()?).ok()
        };
        let domain = self.find_domain(request.domain.as_deref()).await?;
        domain.key(&request.slug).ok().or_else(in_url).ok_or_else(|| no_link(&request.slug))
    }

    /// The link of `key`, perhaps salvaged, and what else is held. Another owner's link gets
    /// the very answer that a missing one does.
    async fn visible(&self, caller: &Caller, key: &Key) -> Result<(Record, Held), ApiError> {
        let mut held = self.instance.held_or_salvaged(key).await?;
        let record = held
            .record
            .take()
            .filter(|record| caller.sees(&record.owner) && !record.link.behaviour.withdrawn);
        Ok((record.ok_or_else(|| no_link(key.slug.as_str()))?, held))
    }

    fn state(&self, record: &Record, now: Timestamp) -> State {
        self.blocked_by(record).map_or(record.link.state(now), |_| State::Blocked)
    }

    fn present(&self, record: Record) -> v1::Link {
        let link = &record.link;
        let now = self.instance.process.now();
        let domain = self.domain(link.key.domain);
        let blocked_by = self.blocked_by(&record);
        let behaviour = link.behaviour;
        let options::Fields {
            rules,
            split,
            forward_path,
            path_match,
            append_query,
            expired_url,
            password_hash,
            paused,
        } = (&link.options).into();
        v1::Link {
            rules,
            split,
            forward_path,
            expired_url,
            path_match: path_match.name().into(),
            has_password: password_hash.is_some(),
            password_hash: None,
            imported_clicks: record.imported_clicks(),
            clicks: None,
            paused,
            nodes_behind: None,
            export_version: None,
            default_domain: None,
            deleted: behaviour.deleted,
            slug: link.key.slug.to_string(),
            domain: self.domain_name(&domain.served),
            short_url: self.short_url_of(link),
            url: if behaviour.tombstone { String::new() } else { link.target.to_string() },
            state: self.state(&record, now).name().into(),
            phase: phase(&record, self.settings().lifetimes(), now)
                .filter(|_| blocked_by.is_none())
                .map(String::from),
            blocked_by: blocked_by.map(String::from),
            redirect: behaviour.redirect.status(),
            forward_query: if append_query { APPEND } else { behaviour.forward_query.name() }
                .into(),
            starts_at: behaviour.starts_at.map(|time| time.to_string()),
            expires_at: behaviour.expires_at.map(|time| time.to_string()),
            created_at: record.created_at.to_string(),
            updated_at: link.version.changed_at().to_string(),
            etag: record.etag(),
            id: record.id,
            title: record.title,
            tags: record.tags,
            metadata: record.metadata.unwrap_or_else(|| "{}".into()),
            owner: record.owner,
        }
    }
}

fn no_link(name: &str) -> ApiError {
    Code::NotFound.because(format_args!("there is no link {name:?}"))
}

/// In a body or a filter, a domain that is not there is bad input.
pub(crate) fn as_input(error: ApiError) -> ApiError {
    if error.code == Code::NotFound { ApiError::invalid("domain", error) } else { error }
}
