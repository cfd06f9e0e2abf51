//! The audit trail. An event goes into the log in the same entry as its change, and a clerk in each
//! region files it from there.

mod audit;
mod clerk;
mod history;
mod pages;

use atalho_model::{Event, Item, key_of};
use atalho_protocol::v1;
use atalho_store::StoreError;
pub(crate) use history::HistoryRow;
pub(crate) use pages::{Page, Progress};

use crate::instance::Instance;
use crate::service::Service;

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
