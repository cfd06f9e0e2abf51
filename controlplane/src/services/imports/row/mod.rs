//! One link to import, as it would be if its key were free.

mod domains;

use std::sync::Arc;

use atalho_link::{Key, Link, Schemes, Timestamp, Token, Ttl, Version};
use atalho_model::{
    ApiError, Caller, Imported, InField, Record, Role, ShortDomain, apply_changes, changes_of,
    check_owner, set_destination,
};
use atalho_protocol::v1;
use atalho_replication::{Cluster, Regions};
use rand::RngExt;
use rand::rngs::ChaCha20Rng;

use super::Import;
use crate::handles::Handles;
use crate::repo::index::LinkIndex;
use crate::repo::policies::PolicyCache;
use crate::services::quotas::Quotas;
use crate::services::shared::{BlockList, DomainResolver, LoopCheck, Shared};

/// The largest whole number that every store and every JSON reader keeps.
const CLICKS_MAX: u64 = 1 << 53;

pub(crate) struct ParsedRow<'a> {
    pub(super) source: &'a v1::ImportedLink,
    pub(super) given: &'a v1::NewLink,
    pub(super) domain: Arc<ShortDomain>,
    pub(super) record: Record,
    /// Without a slug, its tokens come from a generator that is seeded by the row and a secret. So a
    /// repeat draws the same ones, and finds its link by the end of the id.
    tokens: Option<Box<ChaCha20Rng>>,
    /// An earlier row of its call has its key, or one of its run has left that link as it was.
    pub(super) is_repeat: bool,
    pub(super) has_quota: bool,
    /// It could close a loop.
    pub(super) leads_to_ours: bool,
}

impl ParsedRow<'_> {
    /// Whether the rows before it can decide if it is refused.
    pub(super) fn depends_on_order(&self) -> bool {
        self.has_quota || self.leads_to_ours || self.record.link.is_alias()
    }

    pub(super) fn redraw(&mut self) {
        let Some(tokens) = &mut self.tokens else { return };
        let draw =
            if self.domain.served.case_insensitive { Token::draw_lower_case } else { Token::draw };
        self.record.link.key = Key { domain: self.domain.served.id, slug: draw(tokens).into() };
    }
}

/// Checks a row of an import, and turns it into a [`ParsedRow`].
pub(crate) struct RowReader {
    cluster: Arc<Cluster>,
    regions: Arc<Regions>,
    index: Arc<LinkIndex>,
    policies: Arc<PolicyCache>,
    resolver: Arc<DomainResolver>,
    blocks: Arc<BlockList>,
    loops: Arc<LoopCheck>,
    quotas: Arc<Quotas>,
    schemes: Schemes,
}

impl RowReader {
    pub(crate) fn new(handles: &Handles, shared: &Shared, quotas: &Arc<Quotas>) -> Arc<Self> {
        Arc::new(Self {
            cluster: handles.replication.cluster.clone(),
            regions: handles.replication.regions.clone(),
            index: handles.index.clone(),
            policies: handles.policies.clone(),
            resolver: shared.resolver.clone(),
            blocks: shared.blocks.clone(),
            loops: shared.loops.clone(),
            quotas: quotas.clone(),
            schemes: handles.settings.schemes.clone(),
        })
    }

    pub(super) fn read_row<'a>(
        &self,
        import: &Import,
        row: &'a v1::ImportedLink,
    ) -> Result<ParsedRow<'a>, ApiError> {
        let (given, domain, Import { caller, now, .. }) =
            (link_of(row)?, self.domain_of(import, row)?, import);
        let owner = import.owner.as_ref().or(given.owner.as_ref()).unwrap_or(&caller.owner);
        check_owner(owner).in_field("owner")?;
        caller.must_act_for(owner).map_err(|_| {
            ApiError::invalid(
                "owner",
                format_args!("it is {owner:?}, and not the key's own: give --owner"),
            )
        })?;
        let key =
            given.slug.as_deref().map(|slug| domain.key(slug)).transpose().in_field("slug")?;
        let mut record = content(
            row,
            key.unwrap_or_else(|| Record::blank(*now).link.key),
            (Some(&domain), &self.schemes),
            *now,
        )?;
        record.give_to(owner);
        if row.blocked {
            self.keep_stopped(caller, row, &mut record)?;
        }
        if row.clicks > CLICKS_MAX {
            return Err(ApiError::invalid(
                "clicks",
                format_args!("it must be at most {CLICKS_MAX}"),
            ));
        }
        record.import =
            Some(Imported { id: import.journal.id.clone(), at: *now, clicks: row.clicks });
        if given.expires_at.is_none()
            && given.ttl.is_none()
            && import.ttl != Ttl::Never
            && !row.tombstone
            && !record.link.is_alias()
        {
            record.link.behaviour.expires_at = import.ttl.expiry_from(*now);
        }

        let past = |field, time: &Option<String>| {
            time.as_deref()
                .map(|time| time.parse().map(|time: Timestamp| time.min(*now)))
                .transpose()
                .in_field(field)
        };
        record.created_at = past("created_at", &row.created_at)?.unwrap_or(*now);
        let edited =
            past("updated_at", &row.updated_at)?.unwrap_or_default().max(record.created_at);
        record.link.version = dated(Version::first(edited, self.regions.here), &record, *now);
        let mut tokens = given.slug.is_none().then(|| {
            let Record { link, title, tags, .. } = &record;
            let times = (&given.starts_at, &given.expires_at);
            let content = (&link.target, link.options.as_str(), title, tags, times);
            Box::new(self.cluster.secret_generator(&(owner, domain.served.id, content)))
        });
        let id_suffix = tokens.as_mut().map(|tokens| tokens.random());
        record.id = self.index.imported_id(record.created_at, id_suffix);
        (record.region, record.request_id) = (self.regions.name.clone(), record.id.clone());
        (record.created_by, record.chosen) = (caller.actor(), tokens.is_none());
        let kept = import.run.as_ref().filter(|_| import.updates && record.chosen);
        let is_repeat =
            kept.map(|run| run.links.get(&record.link.key)).transpose()?.flatten().is_some();
        let has_quota = self.quotas.max_links(owner).is_some();
        let mut row = ParsedRow {
            source: row,
            given,
            domain,
            record,
            tokens,
            is_repeat,
            has_quota,
            leads_to_ours: false,
        };
        row.redraw();
        row.leads_to_ours =
            row.record.leads(*now) && !self.loops.internal_targets(&row.record).is_empty();
        Ok(row)
    }

    /// A link that a rule stopped is left to the same rule here. If there is none, it is blocked itself.
    fn keep_stopped(
        &self,
        caller: &Caller,
        row: &v1::ImportedLink,
        record: &mut Record,
    ) -> Result<(), ApiError> {
        record.link.behaviour.blocked = false;
        let is_by_rule = row.blocked_by.as_deref().is_some_and(|by| by != "link")
            && self.blocks.blocked_by(record).is_some();
        if caller.role >= Role::Moderator {
            record.link.behaviour.blocked = !is_by_rule;
        } else if record.link.is_alias() {
            // It cannot be paused alone.
            record.link.behaviour.deleted = true;
        } else if !row.tombstone {
            // It stays off, but only a moderator may block it.
            pause(record, &self.schemes)?;
        }
        Ok(())
    }
}

/// What a node needs of a row, in the default domain, for a snapshot that is built offline.
pub fn imported_link(
    row: &v1::ImportedLink,
    schemes: &Schemes,
    now: Timestamp,
) -> Result<Link, String> {
    let read = || {
        let given = link_of(row)?;
        let slug = given
            .slug
            .as_deref()
            .unwrap_or_default()
            .parse::<atalho_link::Slug>()
            .in_field("slug")?;
        if given.max_clicks.is_some() {
            return Err(ApiError::invalid("max_clicks", "it takes a control plane to count them"));
        }
        let mut link = content(row, slug.into(), (None, schemes), now)?.link;
        link.behaviour.owner = given.owner.as_deref().and_then(atalho_link::OwnerMark::of);
        Ok::<_, ApiError>(link)
    };
    read().map_err(|error| error.to_string())
}

fn link_of(row: &v1::ImportedLink) -> Result<&v1::NewLink, ApiError> {
    row.link.as_ref().ok_or_else(|| ApiError::invalid("link", "it is missing"))
}

fn content(
    row: &v1::ImportedLink,
    key: Key,
    rules: (Option<&ShortDomain>, &Schemes),
    now: Timestamp,
) -> Result<Record, ApiError> {
    let (given, mut record) = (link_of(row)?, Record::blank(now));
    (record.link.key, record.link.behaviour.deleted, record.link.behaviour.blocked) =
        (key, row.deleted, row.blocked);
    if !row.tombstone {
        return apply(row, &mut record, rules, now).map(|()| record);
    }
    let behaviour = &mut record.link.behaviour;
    let end = given.expires_at.as_deref().filter(|&end| end != "never");
    behaviour.expires_at = end.map(str::parse).transpose().in_field("expires_at")?;
    behaviour.deleted |= behaviour.expires_at.is_none_or(|end| end > now);
    Ok(record.tombstone())
}

/// Unlike a create, it takes an expiry in the past.
pub(super) fn apply(
    row: &v1::ImportedLink,
    record: &mut Record,
    (domain, schemes): (Option<&ShortDomain>, &Schemes),
    now: Timestamp,
) -> Result<(), ApiError> {
    let (given, had_limit) = (link_of(row)?, record.link.options.clauses().limit().is_some());
    if given.password.is_some() {
        return Err(ApiError::invalid("password", "an import takes only password_hash"));
    }
    // An alias that is there already goes on following what it does.
    if !record.link.is_alias() {
        let folds_case = domain.is_some_and(|domain| domain.served.case_insensitive);
        set_destination(given, record, (folds_case, schemes))?;
    }
    apply_changes(
        &changes_of(given),
        record,
        schemes,
        if given.ttl.is_some() { now } else { Timestamp::ZERO },
    )?;
    if given.max_clicks.is_some() && !had_limit {
        record.link.options = record.link.options.having_used(row.used_clicks);
    }
    Ok(())
}

pub(super) fn pause(record: &mut Record, schemes: &Schemes) -> Result<(), ApiError> {
    let changes = v1::LinkChanges { paused: Some(true), ..Default::default() };
    apply_changes(&changes, record, schemes, Timestamp::ZERO)
}

/// A link that comes deleted or blocked is so from `now`, when its grace begins.
pub(super) fn dated(version: Version, record: &Record, now: Timestamp) -> Version {
    let behaviour = &record.link.behaviour;
    Version {
        toggled: if behaviour.deleted { now } else { version.toggled },
        moderated: if behaviour.blocked { now.max(version.moderated) } else { version.moderated },
        ..version
    }
}
