//! The audit trail. An event goes into the log in the same entry as its change, and a clerk in each
//! region files it from there.

mod audit;
mod clerk;
mod history;
mod pages;

use atalho_link::{RegionId, Timestamp};
use atalho_protocol::v1;
use atalho_store::StoreError;
use serde::{Deserialize, Serialize};

use crate::db::text_bytes;
use crate::error::ApiError;
use crate::instance::Instance;
use crate::log::Item;
use crate::process::Process;
use crate::record::{Record, key_of, short_id};
use crate::service::Service;
pub(crate) use history::HistoryRow;
pub(crate) use pages::{Lane, Page, Progress, Series};

pub(crate) const CREATED: &str = "link.created";
pub(crate) const CLICKED: &str = "link.clicked";
pub(crate) const ERASED: &str = "link.erased";

/// An owner and the key that it used or, without one, a part of atalho.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Actor {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key_id: Option<String>,
}

impl Actor {
    /// A part of atalho.
    pub(crate) fn internal(name: &str) -> Self {
        Self { name: name.into(), key_id: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event {
    /// The same however often it is recorded.
    pub(crate) id: String,
    pub(crate) at: Timestamp,
    pub(crate) kind: String,
    pub(crate) actor: Actor,
    /// For a link, its `short_id`.
    pub(crate) subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) link_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) fields: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// A link's target before and after. Only its history keeps them, where they can be erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) urls: Option<[String; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) totals: Option<Totals>,
}

/// One link's day so far, as one region has counted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(crate) day: String,
    pub(crate) region: RegionId,
    pub(crate) clicks: u64,
    pub(crate) bots: u64,
}

impl Event {
    pub(crate) fn new(process: &Process, kind: &str, actor: &Actor, subject: String) -> Self {
        let id = process.request_id();
        let at = process.now();
        Self { id, at, kind: kind.into(), actor: actor.clone(), subject, ..Self::default() }
    }

    /// The change that made this version of a link.
    pub(crate) fn of_link(kind: &str, actor: &Actor, record: &Record) -> Self {
        Self {
            id: record.request_id.clone(),
            at: record.link.version.changed_at(),
            kind: kind.into(),
            actor: actor.clone(),
            subject: short_id(&record.link.key),
            link_id: Some(record.id.clone()),
            owner: Some(record.owner.clone()),
            ..Self::default()
        }
    }

    /// Any version of a link tells of its creation.
    pub(crate) fn creation(record: &Record) -> Self {
        Self {
            id: record.id.clone(),
            at: record.created_at,
            ..Self::of_link(CREATED, &record.created_by, record)
        }
    }

    /// What is logged with a new link. An import has one event for all of its links.
    pub(crate) fn of_claim(record: &Record) -> Option<Self> {
        (!record.is_as_imported()).then(|| Self::creation(record))
    }

    /// Whether `name` is its type, or the word with which that begins.
    pub(crate) fn is_a(&self, name: &str) -> bool {
        self.kind == name || self.kind.split('.').next() == Some(name)
    }

    /// At least the bytes that it takes as JSON.
    pub(crate) fn weight(&self) -> usize {
        /// The fields' names, the ids, the kind and the time.
        const FIXED_BYTES: usize = 280;
        let texts =
            [&self.subject, &self.actor.name].into_iter().chain(&self.owner).chain(&self.reason);
        let texts = texts.chain(&self.fields).chain(self.urls.iter().flatten());
        FIXED_BYTES + texts.map(|text| text_bytes(text)).sum::<usize>()
    }
}

/// Checks a line of free text, such as a reason.
pub(crate) fn note(field: &str, text: Option<String>) -> Result<Option<String>, ApiError> {
    const BYTES_MAX: usize = 1024;
    match text.as_ref().map_or(0, String::len) {
        0 => Ok(None),
        1..=BYTES_MAX => Ok(text),
        bytes => Err(ApiError::invalid(
            field,
            format_args!("it has {bytes} bytes, and the limit is {BYTES_MAX}"),
        )),
    }
}

impl Instance {
    /// Logs events that go with no change to a link or a policy.
    pub(crate) async fn record(&self, events: Vec<Event>) -> Result<(), StoreError> {
        /// With the longest slugs, this many are 50 KB.
        const EVENTS_PER_APPEND: usize = 50;
        let items = Vec::from_iter(events.into_iter().map(Item::Event));
        let appends =
            Vec::from_iter(items.chunks(EVENTS_PER_APPEND).map(|items| self.writer.log(items)));
        futures_util::future::try_join_all(appends).await.map(drop)
    }
}

impl Service {
    pub(crate) fn present_event(&self, event: Event) -> v1::Event {
        let [previous_url, url] = event.urls.map_or([None, None], |urls| urls.map(Some));
        let is_link = event.link_id.is_some();
        v1::Event {
            id: event.id,
            time: event.at.to_string(),
            r#type: event.kind,
            actor: event.actor.name,
            key_id: event.actor.key_id,
            subject: if is_link { self.short_url(&key_of(&event.subject)) } else { event.subject },
            link_id: event.link_id,
            owner: event.owner,
            fields: event.fields,
            reason: event.reason,
            url,
            previous_url,
        }
    }
}
