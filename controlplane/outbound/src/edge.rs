//! What a CDN or a caching proxy must do, so that it can be purged.

use std::time::Duration;

use atalho_snapshot::Tag;

use crate::endpoint::Refusal;

/// A cache that can drop what it holds under a tag.
#[async_trait::async_trait]
pub trait Edge: Send + Sync {
    /// Its vendor and which one it is. It holds no secret, and stays the same across restarts.
    fn name(&self) -> String;

    /// What it can take.
    fn limits(&self) -> Limits;

    /// Drops every copy that has one of `tags`. It must give up within seconds.
    async fn purge(&self, tags: &[Tag]) -> Result<(), Refusal>;
}

/// What an edge can take, and what it needs.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Tags in one request.
    pub batch: usize,
    /// The time that each request uses up.
    pub per_request: Duration,
    /// And that each tag in it does.
    pub per_tag: Duration,
    /// How far ahead of that it lets us run.
    pub burst: Duration,
    /// The pauses after which each purge is repeated, for fetches that were in flight.
    pub repeats: &'static [Duration],
    /// It is in front of this region alone, so no other region purges it.
    pub is_regional: bool,
}
