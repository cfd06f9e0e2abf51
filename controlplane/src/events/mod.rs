//! Events on their way out, as CloudEvents: to Kafka, to webhooks, and to whoever watches.
//!
//! The trail's pages are the queue. Each reader has only a bookmark in them, so none waits for another.

mod bookmark;
mod courier;
mod failed;
mod poster;
mod watch;
mod webhooks;

use atalho_protocol::v1;
use atalho_store::StoreError;
pub(crate) use courier::SinkRow;
pub(crate) use failed::FailedEventRow;
use serde::{Deserialize, Serialize};
pub(crate) use webhooks::Webhook;

use crate::Refusal;
use crate::db::all;
use crate::error::ApiError;
use crate::record::key_of;
use crate::service::Service;
use crate::trail::{CREATED, Event};

/// Begins the type of every CloudEvent.
const PREFIX: &str = "atalho.";
const TYPES: &str = "link.created link.edited link.transferred link.deleted link.restored link.blocked \
    link.unblocked link.erased link.expiring link.expired link.grace_ended link.reclaimed link.clicked \
    host.blocked host.unblocked owner.blocked owner.unblocked owner.edited key.created key.revoked \
    domain.created domain.edited domain.removed pool.filled region.added region.removed region.lost \
    webhook.created webhook.disabled webhook.enabled webhook.removed import.started import.undone \
    session.granted session.ended row.removed";

/// A place to which every event is sent.
#[tonic::async_trait]
pub trait Sink: Send + Sync {
    /// It holds no secret, and stays the same across restarts.
    fn name(&self) -> String;

    /// Sends `events`, those of one link in order. If it fails, those that have not arrived are left.
    async fn deliver(&self, events: &mut Vec<v1::CloudEvent>) -> Result<(), Vec<Undelivered>>;
}

/// Why a sink did not take some events.
#[derive(Debug)]
pub struct Undelivered {
    /// The one that it was offered, if it is offered one at a time.
    pub event_id: Option<String>,
    /// What it said.
    pub refusal: Refusal,
}

impl From<Refusal> for Vec<Undelivered> {
    fn from(refusal: Refusal) -> Self {
        vec![Undelivered { event_id: None, refusal }]
    }
}

/// The events that a reader wants. With no types, it wants any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Filter {
    types: Vec<String>,
    owner: Option<String>,
}

impl Filter {
    fn new(types: &[String], owner: Option<String>) -> Result<Self, ApiError> {
        let known = |name: &String| {
            let name = name.trim().trim_start_matches(PREFIX);
            let exists = TYPES
                .split(' ')
                .any(|kind| Event { kind: kind.into(), ..Event::default() }.is_a(name));
            exists.then(|| name.to_owned()).ok_or_else(|| {
                ApiError::invalid(
                    "types",
                    format_args!("there is no type {name:.50?}; there are {TYPES}"),
                )
            })
        };
        let types: std::collections::BTreeSet<_> =
            types.iter().map(known).collect::<Result<_, _>>()?;
        Ok(Self { types: types.into_iter().collect(), owner })
    }

    fn admits(&self, event: &Event) -> bool {
        (self.types.is_empty() || self.types.iter().any(|name| event.is_a(name)))
            && (self.owner.is_none() || self.owner == event.owner)
    }
}

impl Service {
    async fn cloud_events(
        &self,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<Vec<v1::CloudEvent>, StoreError> {
        all(events.into_iter().map(|event| self.cloud_event(event))).await
    }

    async fn cloud_event(&self, mut event: Event) -> Result<v1::CloudEvent, StoreError> {
        // The trail's pages hold no target, so that an erasure need not reach them.
        let held = match &*event.kind {
            CREATED | "link.edited" => {
                self.instance.held_or_salvaged(&key_of(&event.subject)).await?.record
            }
            _ => None,
        };
        let held = held.filter(|record| {
            event.link_id.as_ref() == Some(&record.id)
                && event.owner.as_ref() == Some(&record.owner)
                && !record.link.behaviour.tombstone
                && !record.is_placeholder()
        });
        let totals = event.totals.take().map(|totals| v1::ClickTotals {
            day: totals.day,
            region: self
                .instance
                .regions
                .membership()
                .regions
                .get(&totals.region)
                .map(|member| member.name.clone())
                .unwrap_or_default(),
            clicks: totals.clicks,
            bots: totals.bots,
        });
        let v1::Event {
            id,
            time,
            r#type,
            actor,
            key_id,
            subject,
            link_id,
            owner,
            fields,
            reason,
            ..
        } = self.present_event(event);
        let url = held.map(|record| record.link.target.to_string());
        Ok(v1::CloudEvent {
            specversion: "1.0".into(),
            id,
            source: format!("urn:atalho:{:016x}", self.instance.cluster.identity().cluster),
            r#type: PREFIX.to_owned() + &r#type,
            subject,
            time,
            datacontenttype: "application/json".into(),
            data: Some(v1::EventData {
                actor,
                key_id,
                link_id,
                owner,
                fields,
                reason,
                url,
                totals,
            }),
        })
    }
}
