//! A link with every field, as the store and the log hold it.
//!
//! A key has one row for each region that has written it, and only that region writes that row.
//! So a store that replicates by "last writer wins" never has a conflict to resolve.

use std::borrow::Cow;

use atalho_link::{
    Behaviour, DomainId, Key, Link, LinkOptions, OwnerMark, Redirect, RegionId, Slug, Target,
    Timestamp, Version,
};
use atalho_store::{Kind, REQUEST_ID, Range, StoreError, Table};
use serde::{Deserialize, Serialize, Serializer};

use crate::db::{Db, Stored, text_bytes};
use crate::trail::Actor;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "LinkRow<'_>")]
pub(crate) struct Record {
    pub(crate) link: Link,
    pub(crate) id: String,
    pub(crate) owner: String,
    pub(crate) title: Option<String>,
    pub(crate) tags: Vec<String>,
    /// The text of a JSON object. It is never parsed again, so nothing in it can trouble us.
    pub(crate) metadata: Option<String>,
    pub(crate) created_at: Timestamp,
    pub(crate) created_by: Actor,
    /// Its slug was asked for, and so is no token, whatever it looks like.
    pub(crate) chosen: bool,
    pub(crate) import: Option<Imported>,
    /// Whose row this is.
    pub(crate) region: String,
    pub(crate) request_id: String,
}

/// The import that last wrote a link, and the clicks that another shortener had counted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Imported {
    pub(crate) id: String,
    pub(crate) at: Timestamp,
    pub(crate) clicks: u64,
}

/// What the store holds for one key.
pub(crate) struct Held {
    /// The highest version among the regions' rows.
    pub(crate) record: Option<Record>,
    /// The request id in our own region's row, which a conditional put must name.
    pub(crate) expected: Option<String>,
}

impl Held {
    pub(crate) async fn stored(db: &Db, key: &Key, region: &str) -> Result<Self, StoreError> {
        let rows = db.range::<Record>(Range::all(short_id(key))).await?;
        let expected =
            rows.iter().find(|row| row.region == region).map(|row| row.request_id.clone());
        Ok(Self { record: rows.into_iter().max_by_key(|row| row.link.version), expected })
    }

    pub(crate) fn covers(&self, record: &Record) -> bool {
        !record.link.supersedes(self.record.as_ref().map(|held| held.link.version))
    }

    pub(crate) fn or_higher(self, other: Option<Record>) -> Self {
        let higher = other.filter(|other| !self.covers(other));
        Self { record: higher.or(self.record), ..self }
    }
}

impl Record {
    /// A link with no key, target or owner yet.
    pub(crate) fn blank(now: Timestamp) -> Self {
        let (key, version) = (Slug::from_stored("").into(), Version::first(now, RegionId(0)));
        Self {
            link: Link {
                key,
                version,
                target: Target::none(),
                behaviour: Behaviour::default(),
                options: LinkOptions::default(),
            },
            id: String::new(),
            owner: String::new(),
            title: None,
            tags: Vec::new(),
            metadata: None,
            created_at: now,
            created_by: Actor::default(),
            chosen: false,
            import: None,
            region: String::new(),
            request_id: String::new(),
        }
    }

    /// Whether this is the version with which an import created it. That has no event of its own.
    pub(crate) fn is_as_imported(&self) -> bool {
        self.import.is_some() && self.request_id == self.id
    }

    pub(crate) fn imported_clicks(&self) -> u64 {
        self.import.as_ref().map_or(0, |import| import.clicks)
    }

    /// The same link, with all that its owner can set taken from `other`.
    pub(crate) fn with_content_of(&self, other: &Self) -> Self {
        let Behaviour { blocked, owner, .. } = self.link.behaviour;
        let (key, version) = (self.link.key.clone(), self.link.version);
        let link = Link {
            key,
            version,
            behaviour: Behaviour { blocked, owner, ..other.link.behaviour },
            ..other.link.clone()
        };
        let Self { title, tags, metadata, import, .. } = other.clone();
        Self { link, title, tags, metadata, import, ..self.clone() }
    }

    pub(crate) fn etag(&self) -> String {
        format!("\"{}\"", self.request_id)
    }

    /// At least the bytes that it takes as JSON, and about those that it takes in memory.
    pub(crate) fn weight(&self) -> usize {
        /// The fields' names, and the numbers.
        const FIXED_BYTES: usize = 900;
        let fixed = [
            self.link.key.slug.as_str(),
            self.link.target.as_str(),
            self.link.options.as_str(),
            &self.owner,
            &self.created_by.name,
            &self.region,
        ];
        let free = self.title.iter().chain(&self.tags).chain(&self.metadata).map(String::as_str);
        FIXED_BYTES + fixed.into_iter().chain(free).map(text_bytes).sum::<usize>()
    }

    /// When it was deleted or expired, whichever came first, if either has happened by `now`.
    /// With a target for after its expiry, it goes on. One that was imported expired ends then.
    pub(crate) fn ended_at(&self, now: Timestamp) -> Option<Timestamp> {
        let Link { version, behaviour, options, .. } = &self.link;
        let expired = (behaviour.expires_at)
            .filter(|&end| {
                (end <= now || behaviour.tombstone) && options.clauses().expired().is_none()
            })
            .map(|end| self.import.as_ref().map_or(end, |import| end.max(import.at)));
        expired.into_iter().chain(behaviour.deleted.then_some(version.toggled)).min()
    }

    /// Whether it sends visitors anywhere, now or once it starts.
    pub(crate) fn leads(&self, now: Timestamp) -> bool {
        self.ended_at(now).is_none() && !self.link.behaviour.blocked
    }

    pub(crate) fn give_to(&mut self, owner: &str) {
        (self.owner, self.link.behaviour.owner) = (owner.into(), OwnerMark::of(owner));
    }

    /// The same link with only what keeps its key from being given out too soon.
    pub(crate) fn tombstone(&self) -> Self {
        let Behaviour { expires_at, deleted, blocked, withdrawn, owner, .. } = self.link.behaviour;
        let behaviour = Behaviour {
            expires_at: expires_at.filter(|_| self.link.options.clauses().expired().is_none()),
            withdrawn,
            deleted,
            blocked,
            owner,
            tombstone: true,
            ..Behaviour::default()
        };
        let link = Link {
            target: Target::none(),
            behaviour,
            options: LinkOptions::default(),
            ..self.link.clone()
        };
        let import = self.import.clone().map(|import| Imported { clicks: 0, ..import });
        Self { link, title: None, tags: Vec::new(), metadata: None, import, ..self.clone() }
    }
}

/// A key as text: the slug, and outside the default domain `#` and the domain's number.
pub(crate) fn short_id(key: &Key) -> String {
    match key.domain {
        DomainId::DEFAULT => key.slug.to_string(),
        DomainId(domain) => format!("{}#{domain}", key.slug),
    }
}

pub(crate) fn key_of(short_id: &str) -> Key {
    let (slug, domain) = short_id.split_once('#').unwrap_or((short_id, "0"));
    Key { domain: DomainId(domain.parse().unwrap_or(0)), slug: Slug::from_stored(slug) }
}

impl Stored for Record {
    const TABLE: &'static Table = &Table {
        name: "links",
        conditional: true,
        partition: "short_id",
        sort: "region",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("link_id", Kind::Text),
            ("owner_id", Kind::Text),
            ("long_url", Kind::Text),
            ("created_at", Kind::Integer),
            ("starts_at", Kind::Integer),
            ("expires_at", Kind::Integer),
            ("title", Kind::Text),
            ("tags", Kind::Json),
            ("metadata", Kind::Text),
            ("redirect", Kind::Integer),
            ("forward_query", Kind::Text),
            ("deleted", Kind::Boolean),
            ("blocked", Kind::Boolean),
            ("chosen", Kind::Boolean),
            ("created_by", Kind::Text),
            ("key_id", Kind::Text),
            ("generation", Kind::Integer),
            ("moderated_at", Kind::Integer),
            ("toggled_at", Kind::Integer),
            ("edited_at", Kind::Integer),
            ("region_id", Kind::Integer),
            ("options", Kind::Text),
            ("import_id", Kind::Text),
            ("imported_at", Kind::Integer),
            ("imported_clicks", Kind::Integer),
            ("withdrawn", Kind::Boolean),
        ],
    };
}

/// Times are milliseconds since 1970. A field at its usual value is left out.
#[derive(Serialize, Deserialize)]
struct LinkRow<'a> {
    short_id: Cow<'a, str>,
    region: Cow<'a, str>,
    request_id: Cow<'a, str>,
    link_id: Cow<'a, str>,
    owner_id: Cow<'a, str>,
    /// A tombstone has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    long_url: Option<Cow<'a, str>>,
    /// Its creator, unless that is its owner, and the key that was used.
    #[serde(skip_serializing_if = "Option::is_none")]
    created_by: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_id: Option<Cow<'a, str>>,
    created_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    starts_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: Cow<'a, [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    redirect: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forward_query: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    deleted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    blocked: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    chosen: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    generation: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    moderated_at: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    toggled_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    edited_at: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    region_id: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    options: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    import_id: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    imported_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    imported_clicks: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    withdrawn: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    Some(value).filter(|value| !is_default(value))
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        LinkRow::from(self).serialize(to)
    }
}

impl<'a> From<&'a Record> for LinkRow<'a> {
    fn from(record: &'a Record) -> Self {
        let Link { key, version, target, behaviour, options } = &record.link;
        let (import, creator) = (record.import.as_ref(), &record.created_by);
        Self {
            short_id: short_id(key).into(),
            region: Cow::from(&record.region),
            request_id: Cow::from(&record.request_id),
            link_id: Cow::from(&record.id),
            created_by: (creator.name != record.owner).then(|| Cow::from(&creator.name)),
            key_id: creator.key_id.as_ref().map(Cow::from),
            chosen: record.chosen,
            owner_id: Cow::from(&record.owner),
            long_url: (!behaviour.tombstone).then(|| target.as_str().into()),
            created_at: record.created_at.millis(),
            starts_at: behaviour.starts_at.map(Timestamp::millis),
            expires_at: behaviour.expires_at.map(Timestamp::millis),
            title: record.title.as_ref().map(Cow::from),
            tags: Cow::from(&record.tags),
            metadata: record.metadata.as_ref().map(Cow::from),
            redirect: unless_default(behaviour.redirect).map(Redirect::status),
            forward_query: unless_default(behaviour.forward_query).map(|f| f.name().into()),
            deleted: behaviour.deleted,
            blocked: behaviour.blocked,
            generation: version.generation,
            moderated_at: version.moderated.millis(),
            toggled_at: version.toggled.millis(),
            edited_at: (version.edited != record.created_at).then(|| version.edited.millis()),
            region_id: version.region.0,
            options: options.as_str().into(),
            import_id: import.map(|import| Cow::from(&import.id)),
            imported_at: import.map(|import| import.at).unwrap_or_default(),
            imported_clicks: record.imported_clicks(),
            withdrawn: behaviour.withdrawn,
        }
    }
}

impl TryFrom<LinkRow<'_>> for Record {
    type Error = Box<dyn std::error::Error>;

    fn try_from(row: LinkRow<'_>) -> Result<Self, Self::Error> {
        let time = Timestamp::from_millis;
        if !(1..=atalho_link::SLUG_BYTES_MAX).contains(&key_of(&row.short_id).slug.as_str().len()) {
            return Err("short_id is not a slug".into());
        }
        let link = Link {
            key: key_of(&row.short_id),
            version: Version {
                generation: row.generation,
                moderated: time(row.moderated_at),
                toggled: time(row.toggled_at),
                edited: time(row.edited_at.unwrap_or(row.created_at)),
                region: RegionId(row.region_id),
            },
            target: match &row.long_url {
                Some(url) => {
                    Target::from_stored(url.as_bytes()).ok_or("long_url is not a target")?
                }
                None => Target::none(),
            },
            behaviour: Behaviour {
                redirect: row.redirect.map(Redirect::from_status).transpose()?.unwrap_or_default(),
                forward_query: row
                    .forward_query
                    .map(|f| f.parse())
                    .transpose()?
                    .unwrap_or_default(),
                starts_at: row.starts_at.map(time),
                expires_at: row.expires_at.map(time),
                deleted: row.deleted,
                blocked: row.blocked,
                tombstone: row.long_url.is_none(),
                withdrawn: row.withdrawn,
                owner: OwnerMark::of(&row.owner_id),
            },
            options: LinkOptions::from_stored(row.options.as_bytes())
                .ok_or("options are not ASCII")?,
        };
        Ok(Self {
            link,
            id: row.link_id.into(),
            created_by: Actor {
                name: row.created_by.unwrap_or_else(|| row.owner_id.clone()).into(),
                key_id: row.key_id.map(String::from),
            },
            chosen: row.chosen,
            import: row.import_id.map(|id| Imported {
                id: id.into(),
                at: row.imported_at,
                clicks: row.imported_clicks,
            }),
            owner: row.owner_id.into(),
            title: row.title.map(String::from),
            tags: row.tags.into(),
            metadata: row.metadata.map(String::from),
            created_at: time(row.created_at),
            region: row.region.into(),
            request_id: row.request_id.into(),
        })
    }
}
