//! A record as a row of the table `links`. The log and the peers carry it in the same form.

use std::borrow::Cow;

use atalho_link::{
    Behaviour, Link, LinkOptions, OwnerMark, Redirect, RegionId, Target, Timestamp, Version,
};
use atalho_store::{Kind, REQUEST_ID, Stored, Table, Writes};
use serde::{Deserialize, Serialize, Serializer};

use super::{Imported, Record, key_of, short_id};
use crate::auth::Actor;

impl Stored for Record {
    const TABLE: &'static Table = &Table {
        name: "links",
        writes: Writes::ConditionalInEveryRegion,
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
pub(super) struct LinkRow<'a> {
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
        let import = record.import.as_ref();
        let creator = &record.created_by;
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// No field here is at its usual value, since that would be left out.
    #[test]
    fn every_field_has_a_column_and_comes_back_from_it() {
        let text = |text: &'static str| Cow::from(text);
        let row = LinkRow {
            short_id: text("docs#7"),
            region: text("eu"),
            request_id: text("q"),
            link_id: text("i"),
            owner_id: text("ann"),
            long_url: Some(text("https://example.com/")),
            created_by: Some(text("bo")),
            key_id: Some(text("k")),
            created_at: 1,
            starts_at: Some(2),
            expires_at: Some(3),
            title: Some(text("Docs")),
            tags: vec!["a".to_owned()].into(),
            metadata: Some(text(r#"{"a":1}"#)),
            redirect: Some(308),
            forward_query: Some(text("target_wins")),
            deleted: true,
            blocked: true,
            chosen: true,
            generation: 4,
            moderated_at: 5,
            toggled_at: 6,
            edited_at: Some(7),
            region_id: 8,
            options: text("paused"),
            import_id: Some(text("m")),
            imported_at: Timestamp::from_millis(9),
            imported_clicks: 10,
            withdrawn: true,
        };
        let stored = serde_json::to_value(row).unwrap();
        let columns = Record::TABLE.columns().map(|(name, _)| name);
        let fields = stored.as_object().unwrap().keys().map(String::as_str);
        assert_eq!(BTreeSet::from_iter(fields), BTreeSet::from_iter(columns));
        assert_eq!(serde_json::json!(Record::deserialize(&stored).unwrap()), stored);
    }
}
