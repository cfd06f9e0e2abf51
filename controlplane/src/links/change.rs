//! Changing a link that exists: by its owner, a moderator or an admin.

use std::sync::Arc;

use atalho_link::{Change, Key, Timestamp};
use atalho_model::{
    ApiError, Caller, Code, ERASED, Event, InField, Intent, Record, Role, Step, check_owner, note,
};
use atalho_protocol::v1;

use super::held::Held;
use super::loops::NoLoop;
use super::routing::KnownLinks;
use super::{input, options};
use crate::log::Ticket;
use crate::service::Service;

/// Each round has a winner, so this many may race for one link and all succeed.
const ATTEMPTS_MAX: usize = 100;

pub(crate) enum Action {
    Edit(Box<v1::LinkChanges>),
    Delete,
    Restore,
    Block,
    /// Blocks the link with this id, and not one that has its key since.
    Condemn(String),
    Unblock,
    Erase,
    /// Takes what an owner can set from this record.
    Become(Box<Record>),
    /// Undoes the import that created it. Unless that `frees` its key, a cool-down follows.
    Withdraw {
        frees: bool,
    },
}

/// Which link to change, on what condition, and why.
pub(crate) struct Wanted {
    pub(crate) key: Key,
    pub(crate) if_match: Option<String>,
    pub(crate) reason: Option<String>,
}

type Answer = Result<v1::Link, ApiError>;

impl Service {
    pub(crate) async fn update(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::UpdateLinkRequest,
    ) -> Answer {
        self.call("update", caller, Role::Editor, async {
            let mut changes = request.changes.unwrap_or_default();
            self.hash_password(caller, None, (&mut changes.password, &mut changes.password_hash))
                .await?;
            self.act(caller, request.link.unwrap_or_default(), Action::Edit(Box::new(changes)))
                .await
        })
        .await
    }

    pub(crate) async fn delete(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Answer {
        self.call("delete", caller, Role::Editor, self.act(caller, request, Action::Delete)).await
    }

    pub(crate) async fn restore(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Answer {
        self.call("restore", caller, Role::Editor, self.act(caller, request, Action::Restore)).await
    }

    pub(crate) async fn block(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Answer {
        self.call("block", caller, Role::Moderator, self.act(caller, request, Action::Block)).await
    }

    pub(crate) async fn unblock(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Answer {
        self.call("unblock", caller, Role::Moderator, self.act(caller, request, Action::Unblock))
            .await
    }

    pub(crate) async fn erase(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Answer {
        self.call("erase", caller, Role::Admin, self.act(caller, request, Action::Erase)).await
    }

    async fn act(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::LinkRequest,
        action: Action,
    ) -> Answer {
        let key = self.key_of(&request).await?;
        let wanted =
            Wanted { key, if_match: request.if_match, reason: note("reason", request.reason)? };
        self.write_as(caller, 1, async move |service, caller| {
            let link = service.present(service.change(&caller, &wanted, &action).await?.0);
            let nodes_behind = match action {
                Action::Block => service.instance.nodes_behind().await.ok(),
                _ => None,
            };
            Ok(v1::Link { nodes_behind, ..link })
        })
        .await
    }

    /// Returns the link afterwards, and whether it was not so before.
    pub(crate) async fn change(
        self: &Arc<Self>,
        caller: &Caller,
        wanted: &Wanted,
        action: &Action,
    ) -> Result<(Record, bool), ApiError> {
        let tags = match action {
            Action::Edit(edit) => {
                edit.tags.iter().flat_map(|tags| &tags.values).chain(&edit.add_tags).count()
            }
            _ => 0,
        };
        let _turn = self.shares.turn_to_write(&caller.owner, tags).await;
        for _ in 0..ATTEMPTS_MAX {
            if let Some(outcome) = self.attempt(caller, wanted, action).await? {
                return Ok(outcome);
            }
        }
        self.instance.metrics.overflow("change_attempts");
        Err(Code::Unavailable.because("too many others are changing this link"))
    }

    /// None if someone else changed the link meanwhile.
    async fn attempt(
        self: &Arc<Self>,
        caller: &Caller,
        wanted: &Wanted,
        action: &Action,
    ) -> Result<Option<(Record, bool)>, ApiError> {
        let ticket = self.ticket()?;
        let (before, held) = self.visible(caller, &wanted.key).await?;
        let removes_damage =
            caller.role == Role::Admin && matches!(action, Action::Delete | Action::Erase);
        let Held { expected, damaged, .. } =
            if removes_damage { held } else { held.unless_damaged()? };
        if matches!(
            action,
            Action::Edit(_)
                | Action::Delete
                | Action::Restore
                | Action::Become(_)
                | Action::Withdraw { .. }
        ) {
            caller.must_act_for(&before.owner)?;
        }
        if wanted.if_match.as_deref().is_some_and(|tags| !matches(tags, &before.etag())) {
            let detail = format!("the link has changed: its ETag is now {}", before.etag());
            return Err(Code::PreconditionFailed.because(detail));
        }
        let now = ticket.now;
        let erases = matches!(action, Action::Erase);
        let mut record = self.after(caller, action, &before, now)?;
        // A link's history may hold targets even when the link no longer does.
        if record == before && !erases && damaged.is_empty() {
            self.instance.vouch_for(&before).await?;
            return Ok(Some((before, false)));
        }
        if let Action::Edit(_) = action {
            self.check_countries(&record, Some(&before)).await?;
        }
        let _no_loop =
            self.vet_change(caller, (&before, &record), now, KnownLinks::default()).await?;

        self.stamp(&before, &mut record, erases, now);
        let event =
            Event { reason: wanted.reason.clone(), ..event_of(caller, action, &before, &record) };
        let intent = Intent { record, expected, event: Some(event) };
        let applied = self.replace(&ticket, &before, &intent).await?;
        for row in damaged.iter().filter(|row| applied && row.sort != intent.record.region) {
            self.instance.db.delete::<Record>(&row.partition, &row.sort).await?;
        }
        if applied && erases {
            self.instance.drop_rows_of_gone_regions(&wanted.key).await?;
            self.instance.begin_erasure(&intent.record).await?;
        }
        Ok(applied.then_some((intent.record, true)))
    }

    /// Makes `record` the version after `before`.
    pub(super) fn stamp(&self, before: &Record, record: &mut Record, erases: bool, now: Timestamp) {
        let (old, new) = (before.link.behaviour, record.link.behaviour);
        let toggles = new.deleted != old.deleted;
        // Like a block, an erasure must beat whatever the owner does meanwhile in another region.
        let moderates = new.blocked != old.blocked || erases;
        let version = &mut record.link.version;
        let here = self.instance.regions.here;
        if toggles {
            *version = version.after(Change::Toggle, now, here);
        }
        if moderates {
            *version = version.after(Change::Moderate, now, here);
        }
        if !toggles && !moderates {
            *version = version.after(Change::Edit, now, here);
        }
        self.instance.sign(record);
    }

    /// Refuses a change that would take another owner's visitors, or close a loop.
    pub(super) async fn vet_change(
        &self,
        caller: &Caller,
        (before, after): (&Record, &Record),
        now: Timestamp,
        known: KnownLinks,
    ) -> Result<NoLoop<'_>, ApiError> {
        self.refuse_shadowing(caller, after, Some(before)).await?;
        let leads_anew = after.leads(now)
            && (after.link.target != before.link.target
                || after.link.options != before.link.options
                || after.link.behaviour.starts_at != before.link.behaviour.starts_at
                || !before.leads(now));
        // A key that is freed begins to miss, and so to lead wherever its domain's misses do.
        let may_loop = leads_anew || after.link.behaviour.withdrawn;
        if may_loop { self.refuse_loop(after, &caller.owner, known).await } else { Ok(None) }
    }

    /// Puts a new version in the place of `before`. Says whether that was still the latest.
    pub(crate) async fn replace(
        self: &Arc<Self>,
        ticket: &Ticket<'_>,
        before: &Record,
        intent: &Intent,
    ) -> Result<bool, ApiError> {
        let commit = async { Ok(self.instance.commit(ticket, intent, Some(before)).await?) };
        let applied = self.within_quota((Some(before), &intent.record), commit).await?;
        if applied && intent.record.link.behaviour.withdrawn {
            self.instance.index.remove(before).await?;
        } else if applied && intent.record.link.behaviour.tombstone {
            self.instance.index.untag(before).await?;
        }
        Ok(applied)
    }

    pub(super) fn after(
        &self,
        caller: &Caller,
        action: &Action,
        before: &Record,
        now: Timestamp,
    ) -> Result<Record, ApiError> {
        let mut record = before.clone();
        let behaviour = &mut record.link.behaviour;
        match action {
            Action::Block => behaviour.blocked = true,
            Action::Condemn(id) => behaviour.blocked |= *id == before.id,
            Action::Unblock => behaviour.blocked = false,
            Action::Delete if before.is_placeholder() => {
                behaviour.deleted = true;
                return Ok(record.tombstone());
            }
            Action::Delete => behaviour.deleted |= !behaviour.tombstone,
            Action::Erase => {
                behaviour.deleted = true;
                return Ok(record.tombstone());
            }
            &Action::Withdraw { frees } => {
                if behaviour.blocked {
                    caller.must_be(Role::Moderator)?;
                }
                behaviour.deleted = true;
                behaviour.blocked = false;
                behaviour.withdrawn = frees;
                return Ok(record.tombstone());
            }
            Action::Become(other) => {
                self.check_grace(before, now)?;
                record = before.with_content_of(other);
            }
            Action::Restore => {
                self.check_grace(before, now)?;
                behaviour.deleted = false;
                if behaviour.expires_at.is_some_and(|end| end <= now)
                    && !before.link.options.clauses().paused()
                {
                    behaviour.expires_at = self.settings().default_ttl.expiry_from(now);
                }
            }
            Action::Edit(changes) => {
                self.check_grace(before, now)?;
                behaviour.deleted &= !input::revives(changes);
                input::apply(changes, &mut record, &self.settings().schemes, now)?;
                if changes.url.is_some() {
                    self.check_target(&record.link, record.link.target.as_str())?;
                }
                if let Some(owner) = &changes.owner {
                    caller.must_act_for(owner)?;
                    check_owner(owner).in_field("owner")?;
                    self.check_not_blocked(owner)?;
                    record.give_to(owner);
                }
            }
        }
        if before.outlasts_expiry() && !record.outlasts_expiry() {
            // It ends only now, and its grace must not be counted from long ago.
            let expires_at = &mut record.link.behaviour.expires_at;
            *expires_at = expires_at.map(|end| end.max(now));
        }
        let is_new = |&target: &&str| before.link.targets().all(|old| old != target);
        for target in record.link.targets().filter(is_new) {
            self.check_target(&record.link, target)?;
        }
        Ok(record)
    }

    pub(super) fn check_grace(&self, record: &Record, now: Timestamp) -> Result<(), ApiError> {
        let detail = match Step::Bury.time(record, self.settings().lifetimes()) {
            Some(end) if end <= now => format!("the link's grace period ended at {end}"),
            _ if record.link.behaviour.tombstone => "the link's data has been erased".into(),
            _ => return Ok(()),
        };
        Err(Code::GraceOver.because(format_args!("{detail}; create it anew")))
    }
}

fn event_of(caller: &Caller, action: &Action, before: &Record, after: &Record) -> Event {
    let (old, new) = (&before.link.behaviour, &after.link.behaviour);
    let kind = match action {
        Action::Erase => return Event::of_link(ERASED, &caller.actor(), after),
        Action::Block | Action::Condemn(_) => "link.blocked",
        Action::Unblock => "link.unblocked",
        Action::Delete | Action::Withdraw { .. } => "link.deleted",
        Action::Become(_) if new.deleted && !old.deleted => "link.deleted",
        Action::Restore => "link.restored",
        Action::Edit(_) if before.owner != after.owner => "link.transferred",
        Action::Edit(_) | Action::Become(_) if old.deleted != new.deleted => "link.restored",
        Action::Edit(_) | Action::Become(_) => "link.edited",
    };
    let retargets = before.link.target != after.link.target;
    let described = [
        ("title", before.title != after.title),
        ("tags", before.tags != after.tags),
        ("metadata", before.metadata != after.metadata),
        ("owner", before.owner != after.owner),
    ];
    let described = described.into_iter().filter_map(|(name, differs)| differs.then_some(name));
    let mut shown = options::differences(&before.link, &after.link).peekable();
    let target = shown.next_if_eq(&"url");
    Event {
        fields: target.into_iter().chain(described).chain(shown).map(String::from).collect(),
        urls: retargets.then(|| [before, after].map(|record| record.link.target.to_string())),
        ..Event::of_link(kind, &caller.actor(), after)
    }
}

/// Whether an `If-Match` list names `etag`. Quotes that a shell ate are forgiven.
fn matches(if_match: &str, etag: &str) -> bool {
    if_match
        .split(',')
        .map(str::trim)
        .any(|tag| tag == "*" || tag == etag || tag == etag.trim_matches('"'))
}
