//! Editing, deleting and restoring links.

use std::sync::Arc;

use atalho_link::{Change, Timestamp};
use atalho_protocol::v1;

use super::{Links, input};

use crate::error::{ApiError, Code};
use crate::keys::Caller;
use crate::log::Intent;
use crate::record::Record;

/// Each round has a winner, so this many may race for one link and all succeed.
const ATTEMPTS_MAX: usize = 100;

enum Action {
    Edit(Box<v1::LinkChanges>),
    Delete,
    Restore,
}

impl Links {
    pub(crate) async fn update(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::UpdateLinkRequest,
    ) -> Result<v1::Link, ApiError> {
        let action = Action::Edit(Box::new(request.changes.unwrap_or_default()));
        self.call("update", caller, self.change(request.link.unwrap_or_default(), action)).await
    }

    pub(crate) async fn delete(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Result<v1::Link, ApiError> {
        self.call("delete", caller, self.change(request, Action::Delete)).await
    }

    pub(crate) async fn restore(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Result<v1::Link, ApiError> {
        self.call("restore", caller, self.change(request, Action::Restore)).await
    }

    async fn change(
        self: &Arc<Self>,
        request: v1::LinkRequest,
        action: Action,
    ) -> Result<v1::Link, ApiError> {
        self.write(1, async move |links| {
            for _ in 0..ATTEMPTS_MAX {
                if let Some(record) = links.attempt(&request, &action).await? {
                    return Ok(links.present(record));
                }
            }
            links.instance.metrics.overflow("change_attempts");
            Err(Code::Unavailable.because("too many others are changing this link"))
        })
        .await
    }

    /// None if someone else changed the link meanwhile.
    async fn attempt(
        &self,
        request: &v1::LinkRequest,
        action: &Action,
    ) -> Result<Option<Record>, ApiError> {
        let ticket = self.ticket()?;
        let (before, expected) = self.find(request).await?;
        if request.if_match.as_deref().is_some_and(|tags| !matches(tags, &before.etag())) {
            let detail = format!("the link has changed: its ETag is now {}", before.etag());
            return Err(Code::PreconditionFailed.because(detail));
        }
        let now = ticket.now;
        let mut record = self.after(action, &before, now)?;
        if record == before {
            self.instance.vouch_for(&before).await?;
            return Ok(Some(before));
        }
        let is_live = |record: &Record| record.link.behaviour.state(now).is_live();
        let leads_anew =
            is_live(&record) && (record.link.target != before.link.target || !is_live(&before));
        let _no_loop = if leads_anew { self.refuse_loop(&record.link).await? } else { None };
        let toggled = record.link.behaviour.deleted != before.link.behaviour.deleted;
        let change = if toggled { Change::Toggle } else { Change::Edit };
        record.link.version = before.link.version.after(change, now, self.instance.regions.here);
        (record.region, record.request_id) =
            (self.instance.regions.name.clone(), self.instance.process.request_id());
        let intent = Intent { record, expected };
        Ok(self.instance.commit(&ticket, &intent, Some(&before)).await?.then_some(intent.record))
    }

    fn after(&self, action: &Action, before: &Record, now: Timestamp) -> Result<Record, ApiError> {
        let grace_end = before.ended_at(now).map(|ended| ended + self.settings().grace);
        if let Some(end) = grace_end.filter(|&end| end <= now && !matches!(action, Action::Delete))
        {
            return Err(Code::GraceOver
                .because(format_args!("the link's grace period ended at {end}; create it anew")));
        }
        let mut record = before.clone();
        let behaviour = &mut record.link.behaviour;
        match action {
            Action::Delete => behaviour.deleted = true,
            Action::Restore => {
                behaviour.deleted = false;
                if behaviour.expires_at.is_some_and(|end| end <= now) {
                    behaviour.expires_at = self.settings().default_ttl.expiry_from(now);
                }
            }
            Action::Edit(changes) => {
                behaviour.deleted &= changes.ttl.is_none() && changes.expires_at.is_none();
                input::apply(changes, &mut record, &self.settings().schemes, now)?;
            }
        }
        Ok(record)
    }
}

/// Whether an `If-Match` list names `etag`. Quotes that a shell ate are forgiven.
fn matches(if_match: &str, etag: &str) -> bool {
    if_match
        .split(',')
        .map(str::trim)
        .any(|tag| tag == "*" || tag == etag || tag == etag.trim_matches('"'))
}
