//! A URL to which events are posted.

use atalho_link::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{EventCursor, EventFilter};

/// A subscription to events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    /// By which the API names it.
    pub id: String,
    /// Where they are posted. It may hold a secret.
    pub url: String,
    /// The secret with which each request is signed.
    pub key: [u8; 32],
    /// Which events it wants.
    pub filter: EventFilter,
    /// When it was added.
    pub created_at: Timestamp,
    /// Where its delivery begins.
    pub start: EventCursor,
    /// Why it gets no events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled: Option<String>,
    /// The fork in which it was added or enabled. In any other it belongs to the original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<u64>,
}

impl Webhook {
    /// Why it gets no events, if it does not. `fork` is the id of the cluster's, if it is one.
    pub fn why_disabled(&self, fork: Option<u64>) -> Option<String> {
        let is_the_originals = self.fork != fork;
        self.disabled.clone().or(is_the_originals
            .then(|| "this cluster is a copy of the one that it was added to".into()))
    }
}
