//! What a receiver of events must do.

use atalho_protocol::v1;

use crate::endpoint::Refusal;

/// A place to which every event is sent.
#[async_trait::async_trait]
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
