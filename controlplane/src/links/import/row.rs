//! One link to import, and what to do with it given the link that has its key.

use std::sync::Arc;

use atalho_link::{Key, Link, Schemes, Timestamp, Token, Ttl, Version};
use atalho_protocol::v1;
use rand::RngExt;
use rand::rngs::ChaCha20Rng;

use super::Import;
use crate::domains::ShortDomain;
use crate::error::{ApiError, Code, InField};
use crate::links::create::taken;
use crate::links::input;
use crate::owners::{Role, check_owner};
use crate::record::{Imported, Record};
use crate::service::Service;

/// The largest whole number that every store and every JSON reader keeps.
const CLICKS_MAX: u64 = 1 << 53;

pub(super) struct Row<'a> {
    given: &'a v1::NewLink,
    domain: Arc<ShortDomain>,
    /// As it would be if its key were free.
    pub(super) record: Record,
    /// Without a slug, its tokens come from a generator that is seeded by the row and a secret. So a
    /// repeat draws the same ones, and finds its link by the end of the id.
    tokens: Option<Box<ChaCha20Rng>>,
    /// An earlier row of its call has its key.
    pub(super) is_repeat: bool,
}

pub(super) enum Step<'a> {
    Keep(&'a Record),
    /// Its token is another link's.
    Redraw,
    Claim(Box<Record>),
    /// The link as it is, and as it should be.
    Update(&'a Record, Box<Record>),
}

impl Row<'_> {
    pub(super) fn redraw(&mut self) {
        let Some(tokens) = &mut self.tokens else { return };
        let draw =
            if self.domain.served.case_insensitive { Token::draw_lower_case } else { Token::draw };
        self.record.link.key = Key { domain: self.domain.served.id, slug: draw(tokens).into() };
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
        let mut link = content(row, slug.into(), schemes, now)?.link;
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
    schemes: &Schemes,
    now: Timestamp,
) -> Result<Record, ApiError> {
    let (given, mut record) = (link_of(row)?, Record::blank(now));
    (record.link.key, record.link.behaviour.deleted, record.link.behaviour.blocked) =
        (key, row.deleted, row.blocked);
    apply(given, &mut record, schemes, now).map(|()| record)
}

/// Unlike a create, it takes an expiry in the past.
fn apply(
    given: &v1::NewLink,
    record: &mut Record,
    schemes: &Schemes,
    now: Timestamp,
) -> Result<(), ApiError> {
    if given.password.is_some() {
        return Err(ApiError::invalid("password", "an import takes only password_hash"));
    }
    record.link.target = input::target(&given.url, schemes)?;
    input::apply(
        &input::changes_of(given),
        record,
        schemes,
        if given.ttl.is_some() { now } else { Timestamp::ZERO },
    )
}

fn pause(record: &mut Record, schemes: &Schemes) -> Result<(), ApiError> {
    let changes = v1::LinkChanges { paused: Some(true), ..Default::default() };
    input::apply(&changes, record, schemes, Timestamp::ZERO)
}

impl Service {
    fn domain_of(&self, row: &v1::ImportedLink) -> Result<Arc<ShortDomain>, ApiError> {
        let has_domains =
            self.instance.policies.rules(|rules| rules.other_domains().next().is_some());
        let named = row.link.as_ref().and_then(|link| link.domain.as_deref());
        let name = named.or(row.host.as_deref().filter(|_| has_domains)).unwrap_or_default();
        self.domain_named(name).ok_or_else(|| {
            ApiError::invalid("domain", format_args!("{name:.100} is not one of ours: add it, or give --map-domain {name:.100}=default"))
        })
    }

    pub(super) fn lacks_domain_of(&self, row: &v1::ImportedLink) -> bool {
        self.domain_of(row).is_err()
    }

    pub(super) fn read_row<'a>(
        &self,
        import: &Import,
        row: &'a v1::ImportedLink,
    ) -> Result<Row<'a>, ApiError> {
        let (given, domain, Import { caller, now, .. }) =
            (link_of(row)?, self.domain_of(row)?, import);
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
            &self.settings().schemes,
            *now,
        )?;
        record.give_to(owner);
        if row.blocked && caller.role < Role::Moderator {
            // It stays off, but only a moderator may block it.
            record.link.behaviour.blocked = false;
            pause(&mut record, &self.settings().schemes)?;
        }
        if row.clicks > CLICKS_MAX {
            return Err(ApiError::invalid(
                "clicks",
                format_args!("it must be at most {CLICKS_MAX}"),
            ));
        }
        record.import =
            Some(Imported { id: import.journal.id.clone(), at: *now, clicks: row.clicks });
        if given.expires_at.is_none() && given.ttl.is_none() && import.ttl != Ttl::Never {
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
        record.link.version =
            dated(Version::first(edited, self.instance.regions.here), &record, *now);
        let mut tokens = given.slug.is_none().then(|| {
            let Record { link, title, tags, .. } = &record;
            let times = (&given.starts_at, &given.expires_at);
            let content = (&link.target, link.options.as_str(), title, tags, times);
            Box::new(self.secret_generator(&(owner, domain.served.id, content)))
        });
        let mark = tokens.as_mut().map(|tokens| tokens.random());
        record.id = self.instance.index.imported_id(record.created_at, mark);
        (record.region, record.request_id) =
            (self.instance.regions.name.clone(), record.id.clone());
        (record.created_by, record.chosen) = (caller.actor(), tokens.is_none());
        let mut row = Row { given, domain, record, tokens, is_repeat: false };
        row.redraw();
        Ok(row)
    }

    pub(super) fn step<'a>(
        &self,
        import: &Import,
        row: &Row<'_>,
        old: Option<&'a Record>,
    ) -> Result<Step<'a>, ApiError> {
        let (new, now) = (&row.record, import.now);
        let claim = || {
            self.check_allowed(&import.caller, &row.domain, new)?;
            let mut record = Box::new(new.clone());
            if let Some(old) = old {
                record.link.version =
                    dated(old.link.version.next_generation(now, new.link.version.region), new, now);
            }
            Ok(Step::Claim(record))
        };
        let Some(old) = old.filter(|old| !old.link.behaviour.withdrawn) else { return claim() };
        let is_same = old.link.target == new.link.target;
        let is_of_this_import = row.is_repeat
            || old.import.as_ref().is_some_and(|earlier| earlier.id == import.journal.id);
        if row.tokens.is_some() {
            let is_ours =
                !old.chosen && old.import.is_some() && old.id.get(16..) == new.id.get(16..);
            // What has become of an earlier import's link is no answer to this one.
            let serves = is_of_this_import || (is_same && (old.leads(now) || !new.leads(now)));
            let keeps = is_ours && serves && import.caller.sees(&old.owner);
            return Ok(if keeps { Step::Keep(old) } else { Step::Redraw });
        }
        let is_free = self.may_take_over(
            old,
            (&new.owner, self.may_reuse(&import.caller, row.domain.served.id)),
            now,
        );
        let may_update = import.updates && !is_of_this_import;
        let is_past_grace = self.check_grace(old, now).is_err();
        if !import.caller.sees(&old.owner) {
            if is_free { claim() } else { Err(taken(&new.link.key)) }
        } else if old.ended_at(now).is_some()
            && new.ended_at(now).is_some()
            && (is_same || is_past_grace)
        {
            Ok(Step::Keep(old))
        } else if is_past_grace {
            if is_free { claim() } else { Err(taken(&new.link.key)) }
        } else if may_update {
            let mut wanted = Box::new(old.clone());
            apply(row.given, &mut wanted, &self.settings().schemes, now)?;
            // A row that is blocked may come in paused without saying so.
            if new.link.options.clauses().paused() {
                pause(&mut wanted, &self.settings().schemes)?;
            }
            if wanted.ended_at(now).is_some()
                && old.link.behaviour.expires_at.is_some_and(|end| end <= now)
            {
                wanted.link.behaviour.expires_at = new.link.behaviour.expires_at;
            }
            wanted.link.behaviour.deleted = new.link.behaviour.deleted;
            let clicks = Some(new.imported_clicks())
                .filter(|&clicks| clicks > 0)
                .unwrap_or(old.imported_clicks());
            if *wanted == *old && clicks == old.imported_clicks() {
                return Ok(Step::Keep(old));
            }
            wanted.import = new.import.clone().map(|import| Imported { clicks, ..import });
            Ok(Step::Update(old, wanted))
        } else if is_same {
            Ok(Step::Keep(old))
        } else {
            let advice = if is_of_this_import {
                "from another row of this import, or an edit since"
            } else {
                "and is left alone without --update"
            };
            Err(Code::SlugTaken.because(format_args!(
                "slug: {:?} leads to {:.200}, {advice}",
                new.link.key.slug.as_str(),
                old.link.target
            )))
        }
    }
}

/// A link that comes deleted or blocked is so from `now`, when its grace begins.
fn dated(version: Version, record: &Record, now: Timestamp) -> Version {
    let behaviour = &record.link.behaviour;
    Version {
        toggled: if behaviour.deleted { now } else { version.toggled },
        moderated: if behaviour.blocked { now.max(version.moderated) } else { version.moderated },
        ..version
    }
}
