//! What an engine must do.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use atalho_link::{DomainId, Timestamp, Version};

use crate::calendar::Span;
use crate::listing::Listing;
use crate::query::{ClickPage, Position, Query, Report, Totals};
use crate::search::{Matches, Paging, Search};
use crate::visit::{Batch, LinkRef};

/// The offset that says when an engine took the place of one that was lost.
pub const LOST_BEFORE: &str = "lost before";
/// The offset that asks for the catalogue to be filled anew. Clearing that takes it away.
pub const REBUILD: &str = "rebuild";

/// Why an engine did not answer. A write that failed may have been applied, and is safe to repeat.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(pub String);

/// What the catalogue knows of one version of a link.
#[derive(Clone, Debug, PartialEq)]
pub struct CatalogueEntry {
    /// Which link.
    pub link: LinkRef,
    /// Of two entries for a link, the higher stays.
    pub version: Version,
    /// Its id.
    pub link_id: String,
    /// None if it is a link no longer. Its visits are then only in the stats of everything.
    pub owner: Option<String>,
    /// Its tags.
    pub tags: Vec<String>,
    /// None if no search is to find it.
    pub listing: Option<Listing>,
}

/// The present, and how far back single clicks and misses are kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// By the caller's clock.
    pub now: Timestamp,
    /// The oldest time that is kept.
    pub since: Timestamp,
}

/// A place for clicks. Each call sees what those before it wrote, and several processes may share one.
/// An engine that is away fails its calls, and prepares its tables by itself when it is back.
#[async_trait::async_trait]
pub trait Engine: Send + Sync {
    /// The same for any two that see the same clicks. It holds no secret.
    fn location(&self) -> String;

    /// Returns once the batches are on disk. Visits to an erased link are dropped.
    async fn insert(&self, batches: Vec<Batch>, retention: Retention) -> Result<(), EngineError>;

    /// How many visits have been taken of each of these batches. It lacks those that are not known.
    async fn taken(&self, ids: Vec<String>) -> Result<BTreeMap<String, u64>, EngineError>;

    /// Each list has at most `names` values, and `top_links` at most `top`. Among those that tie for
    /// the last place, any may be chosen.
    async fn stats(&self, query: Query, names: usize, top: usize) -> Result<Report, EngineError>;

    /// For each of `links`, on one UTC day or on all.
    async fn totals(
        &self,
        links: Vec<LinkRef>,
        day: Option<u32>,
    ) -> Result<Vec<Totals>, EngineError>;

    /// At most `limit` single clicks after the start of `positions`, and up to its end. Those of bots
    /// are left out unless `with_bots`. A click may take a few seconds to show here.
    async fn clicks(
        &self,
        query: Query,
        with_bots: bool,
        positions: RangeInclusive<Position>,
        limit: usize,
    ) -> Result<ClickPage, EngineError>;

    /// The `top` most visited paths, highest first. The span is of whole quarter hours.
    async fn misses(
        &self,
        span: Span,
        domain: Option<DomainId>,
        top: usize,
    ) -> Result<Vec<(String, u64)>, EngineError>;

    /// Puts entries in the catalogue, in any order and as often as they come.
    async fn catalogue(&self, entries: Vec<CatalogueEntry>) -> Result<(), EngineError>;

    /// One page of the links that match, and how many do.
    async fn search(&self, search: Search, paging: Paging) -> Result<Matches, EngineError>;

    /// The `most` tags that the most of those links have, highest first and then by name.
    async fn tags(&self, search: Search, most: usize) -> Result<Vec<(String, u64)>, EngineError>;

    /// The first `most` owners of those links whose names come `after`, by their bytes, each with
    /// how many of its links are not deleted.
    async fn owners(
        &self,
        search: Search,
        after: String,
        most: usize,
    ) -> Result<Vec<(String, u64)>, EngineError>;

    /// Forgets every link's version, owner, tags and listing, and every offset but [`LOST_BEFORE`].
    /// Visits and erasures stay.
    async fn clear_catalogue(&self) -> Result<(), EngineError>;

    /// What was last given to [`Self::set_offset`] for `consumer`.
    async fn offset(&self, consumer: &str) -> Result<Option<String>, EngineError>;

    /// Notes how far `consumer` has filled the catalogue.
    async fn set_offset(&self, consumer: &str, offset: String) -> Result<(), EngineError>;

    /// Takes the links' visits, tags and listings out of every answer, for good. It is quick to repeat.
    async fn erase(&self, links: Vec<LinkRef>) -> Result<(), EngineError>;

    /// Returns once nothing of the erased links but their keys and ids is left on disk. It is slow.
    async fn overwrite_erased(&self) -> Result<(), EngineError>;

    /// Does some of the work of dropping what is past its retention, which changes no stats. Says
    /// whether more is waiting.
    async fn expire(&self, retention: Retention) -> Result<bool, EngineError>;
}
