//! Changing a link that exists: by its owner, a moderator or an admin.

use std::sync::Arc;

use atalho_link::{Change, Key, Schemes, Timestamp, Ttl};
use atalho_model::{
    ApiError, Caller, Code, Event, EventKind, Field, InField, Intent, Lifetimes, LinkField, Record,
    Role, apply_changes, check_etag, check_grace, check_owner, revives,
};
use atalho_protocol::v1;
use atalho_replication::{Regions, WriteGuard};

use super::countries::CountryCheck;
use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::index::LinkIndex;
use crate::repo::{ClickCounts, KeyState, KnownLinks, LinkRepo};
use crate::services::erasure::Erasures;
use crate::services::quotas::Quotas;
use crate::services::shared::{
    BlockList, LinkFinder, LoopCheck, NoLoop, Shared, SlugCheck, TenantLimits, Writes,
};

/// Each round has a winner, so this many may race for one link and all succeed.
const ATTEMPTS_MAX: usize = 100;

#[derive(Clone)]
pub(crate) enum Action {
    Edit(Box<v1::LinkChanges>),
    Delete,
    Restore,
    Block,
    /// Blocks the link with this id, and not one that has its key since.
    BlockIfId(String),
    Unblock,
    Erase,
    /// Takes what an owner can set from `other`. If it `reverts`, that is the version which the link
    /// had before an import updated it.
    Replace {
        other: Box<Record>,
        reverts: bool,
    },
    /// Undoes the import that created it. Unless that `frees` its key, a cool-down follows.
    Withdraw {
        frees: bool,
    },
}

/// Which link to change, on what condition, and why.
pub(crate) struct ChangeRequest {
    pub(crate) key: Key,
    pub(crate) if_match: Option<String>,
    pub(crate) reason: Option<String>,
}

/// Applies an [`Action`] to a link by compare-and-set, for the API, imports and workers.
pub(crate) struct LinkEditor {
    regions: Arc<Regions>,
    metrics: Arc<Metrics>,
    index: Arc<LinkIndex>,
    link_repo: Arc<LinkRepo>,
    click_counts: Arc<ClickCounts>,
    tenant_limits: Arc<TenantLimits>,
    writes: Arc<Writes>,
    blocks: Arc<BlockList>,
    finder: Arc<LinkFinder>,
    loops: Arc<LoopCheck>,
    slugs: Arc<SlugCheck>,
    erasures: Arc<Erasures>,
    quotas: Arc<Quotas>,
    countries: Arc<CountryCheck>,
    schemes: Schemes,
    lifetimes: Lifetimes,
    default_ttl: Ttl,
}

impl LinkEditor {
    pub(crate) fn new(
        handles: &Handles,
        shared: &Shared,
        erasures: &Arc<Erasures>,
        quotas: &Arc<Quotas>,
        countries: &Arc<CountryCheck>,
    ) -> Arc<Self> {
        Arc::new(Self {
            regions: handles.replication.regions.clone(),
            metrics: handles.metrics.clone(),
            index: handles.index.clone(),
            link_repo: handles.link_repo.clone(),
            click_counts: handles.click_counts.clone(),
            tenant_limits: shared.tenant_limits.clone(),
            writes: shared.writes.clone(),
            blocks: shared.blocks.clone(),
            finder: shared.finder.clone(),
            loops: shared.loops.clone(),
            slugs: shared.slugs.clone(),
            erasures: erasures.clone(),
            quotas: quotas.clone(),
            countries: countries.clone(),
            schemes: handles.settings.schemes.clone(),
            lifetimes: handles.settings.lifetimes(),
            default_ttl: handles.settings.default_ttl,
        })
    }

    /// Returns the link afterwards, and whether it was not so before.
    pub(crate) async fn change(
        self: &Arc<Self>,
        caller: &Caller,
        request: &ChangeRequest,
        action: &Action,
    ) -> Result<(Record, bool), ApiError> {
        let tags = match action {
            Action::Edit(edit) => {
                edit.tags.iter().flat_map(|tags| &tags.values).chain(&edit.add_tags).count()
            }
            _ => 0,
        };
        let _permit = self.tenant_limits.permit_to_write(&caller.owner, tags).await;
        for _ in 0..ATTEMPTS_MAX {
            if let Some(outcome) = self.attempt(caller, request, action).await? {
                return Ok(outcome);
            }
        }
        self.metrics.overflow("change_attempts");
        Err(Code::Unavailable.because("too many others are changing this link"))
    }

    /// None if someone else changed the link meanwhile.
    async fn attempt(
        self: &Arc<Self>,
        caller: &Caller,
        request: &ChangeRequest,
        action: &Action,
    ) -> Result<Option<(Record, bool)>, ApiError> {
        let guard = self.writes.begin()?;
        let (before, held) = self.finder.visible(caller, &request.key).await?;
        let removes_damage =
            caller.role == Role::Admin && matches!(action, Action::Delete | Action::Erase);
        let KeyState { expected, damaged, .. } =
            if removes_damage { held } else { held.unless_damaged()? };
        if matches!(
            action,
            Action::Edit(_)
                | Action::Delete
                | Action::Restore
                | Action::Replace { .. }
                | Action::Withdraw { .. }
        ) {
            caller.must_act_for(&before.owner)?;
        }
        check_etag(request.if_match.as_deref(), "link", &before.etag())?;
        let now = guard.now;
        let erases = matches!(action, Action::Erase);
        let mut record = self.apply_action(caller, action, &before, now)?;
        // A link's history may hold targets even when the link no longer does.
        if record == before && !erases && damaged.is_empty() {
            self.link_repo.read_repair(&before).await?;
            return Ok(Some((before, false)));
        }
        if let Action::Edit(_) = action {
            self.countries.check_countries(&record, Some(&before)).await?;
            // A new limit may have been reached already.
            self.click_counts.count_in(&mut record.link).await?;
        }
        let _no_loop =
            self.check_change(caller, (&before, &record), now, KnownLinks::default()).await?;

        self.next_version(&before, &mut record, erases, now);
        if matches!(action, Action::Replace { other, reverts: true } if other.is_untouched_import())
            && let Some(import) = &mut record.import
        {
            // The import that created it can so be undone in turn.
            import.at = record.link.version.changed_at();
        }
        let event =
            Event { reason: request.reason.clone(), ..event_of(caller, action, &before, &record) };
        let intent = Intent { record, expected, event: Some(event) };
        let applied = self.replace(&guard, &before, &intent).await?;
        if applied && !damaged.is_empty() {
            self.link_repo.drop_damaged_rows_of_others(&request.key).await?;
        }
        if applied && erases {
            self.erasures.begin_erasure(&intent.record).await?;
        }
        Ok(applied.then_some((intent.record, true)))
    }

    /// Makes `record` the version after `before`.
    pub(crate) fn next_version(
        &self,
        before: &Record,
        record: &mut Record,
        erases: bool,
        now: Timestamp,
    ) {
        let (old, new) = (before.link.behaviour, record.link.behaviour);
        let toggles = new.deleted != old.deleted;
        // Like a block, an erasure must beat whatever the owner does meanwhile in another region.
        let moderates = new.blocked != old.blocked || erases;
        let version = &mut record.link.version;
        let here = self.regions.here;
        if toggles {
            *version = version.after(Change::Toggle, now, here);
        }
        if moderates {
            *version = version.after(Change::Moderate, now, here);
        }
        if !toggles && !moderates {
            *version = version.after(Change::Edit, now, here);
        }
        self.link_repo.stamp(record);
    }

    /// Refuses a change that would take another owner's visitors, or close a loop.
    pub(crate) async fn check_change(
        &self,
        caller: &Caller,
        (before, after): (&Record, &Record),
        now: Timestamp,
        known: KnownLinks,
    ) -> Result<NoLoop<'_>, ApiError> {
        self.slugs.refuse_shadowing(caller, after, Some(before)).await?;
        let leads_anew = after.leads(now)
            && (after.link.target != before.link.target
                || after.link.options != before.link.options
                || after.link.behaviour.starts_at != before.link.behaviour.starts_at
                || !before.leads(now));
        // A key that is freed begins to miss, and so to lead wherever its domain's misses do.
        let may_loop = leads_anew || after.link.behaviour.withdrawn;
        if may_loop { self.loops.refuse_loop(after, &caller.owner, known).await } else { Ok(None) }
    }

    /// Puts a new version in the place of `before`. Says whether that was still the latest.
    pub(crate) async fn replace(
        self: &Arc<Self>,
        guard: &WriteGuard<'_>,
        before: &Record,
        intent: &Intent,
    ) -> Result<bool, ApiError> {
        let commit = async { Ok(self.link_repo.commit(guard, intent, Some(before)).await?) };
        let applied = self.quotas.within_quota((Some(before), &intent.record), commit).await?;
        if applied && intent.record.link.behaviour.withdrawn {
            self.index.remove(before).await?;
        } else if applied && intent.record.link.behaviour.tombstone {
            self.index.untag(before).await?;
        }
        Ok(applied)
    }

    pub(crate) fn apply_action(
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
            Action::BlockIfId(id) => behaviour.blocked |= *id == before.id,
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
            Action::Replace { other, .. } => {
                check_grace(before, self.lifetimes, now)?;
                record = before.with_content_of(other);
            }
            Action::Restore => {
                check_grace(before, self.lifetimes, now)?;
                if before.link.options.clauses().is_used_up() && !behaviour.deleted {
                    let detail =
                        "the link has had all of its clicks: raise max_clicks, or remove it";
                    return Err(Code::Conflict.because(detail));
                }
                behaviour.deleted = false;
                if behaviour.expires_at.is_some_and(|end| end <= now)
                    && !before.link.options.clauses().paused()
                {
                    behaviour.expires_at = self.default_ttl.expiry_from(now);
                }
            }
            Action::Edit(changes) => {
                check_grace(before, self.lifetimes, now)?;
                behaviour.deleted &= !revives(changes);
                apply_changes(changes, &mut record, &self.schemes, now)?;
                if changes.url.is_some() {
                    self.blocks.check_target(&record.link, record.link.target.as_str())?;
                }
                if let Some(owner) = &changes.owner {
                    caller.must_act_for(owner)?;
                    check_owner(owner).in_field("owner")?;
                    self.blocks.check_not_blocked(owner)?;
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
            self.blocks.check_target(&record.link, target)?;
        }
        Ok(record)
    }
}

fn event_of(caller: &Caller, action: &Action, before: &Record, after: &Record) -> Event {
    let (old, new) = (&before.link.behaviour, &after.link.behaviour);
    let kind = match action {
        Action::Erase => return Event::of_link(EventKind::LinkErased, &caller.actor(), after),
        Action::Block | Action::BlockIfId(_) => EventKind::LinkBlocked,
        Action::Unblock => EventKind::LinkUnblocked,
        Action::Delete | Action::Withdraw { .. } => EventKind::LinkDeleted,
        Action::Replace { .. } if new.deleted && !old.deleted => EventKind::LinkDeleted,
        Action::Restore => EventKind::LinkRestored,
        Action::Edit(_) if before.owner != after.owner => EventKind::LinkTransferred,
        Action::Edit(_) | Action::Replace { .. } if old.deleted != new.deleted => {
            EventKind::LinkRestored
        }
        Action::Edit(_) | Action::Replace { .. } => EventKind::LinkEdited,
    };
    let retargets = before.link.target != after.link.target;

    Event {
        fields: LinkField::differences(before, after).into_iter().map(Field::Link).collect(),
        urls: retargets.then(|| [before, after].map(|record| record.link.target.to_string())),
        ..Event::of_link(kind, &caller.actor(), after)
    }
}
