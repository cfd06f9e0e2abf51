//! The pool: for each region and domain, a queue of reclaimed tokens and one of tokens made ahead.
//!
//! It is only a source of guesses. The claim of the key decides, so a token that two control planes
//! both took, or that someone has chosen since, does no harm.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use atalho_link::{DomainId, Key, RegionId, Slug, Timestamp};
use atalho_model::{ApiError, Caller, Event, EventKind, Record, Role};
use atalho_protocol::v1;
use atalho_store::{Queue, StoreError, TICK};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Tokens;

/// Tokens of one queue that a control plane keeps in memory, and takes with it when it stops.
const BUFFERED_MAX: usize = 1000;
const FILL_MAX: u32 = 100_000;
const BATCHES_COUNTED_MAX: u32 = 2500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Reclaimed,
    Generated,
}

/// A token, and its last owner if it has had one.
#[derive(Serialize, Deserialize)]
struct Pooled(String, Option<String>);

#[derive(Default)]
pub(super) struct TokenBuffers(tokio::sync::Mutex<BTreeMap<(DomainId, Origin), TokenBuffer>>);

#[derive(Default)]
struct TokenBuffer {
    tokens: VecDeque<Pooled>,
    found_empty_at: Option<Instant>,
}

impl Tokens {
    fn pool(&self, region: RegionId, domain: DomainId, origin: Origin) -> Queue<Pooled> {
        let origin = if origin == Origin::Reclaimed { "reclaimed" } else { "generated" };
        Queue::new(&self.db, format_args!("{origin}/{}/{}", region.0, domain.0)).replicated(true)
    }

    /// Puts the tokens of links that have cooled down in the pools of their homes.
    pub(crate) async fn reclaim(&self, freed: Vec<Record>) -> Result<(), StoreError> {
        let membership = self.regions.membership();
        let mut pools = BTreeMap::<_, Vec<_>>::new();
        for Record { link, owner, .. } in freed.into_iter().filter(|record| !record.chosen) {
            let pool = pools
                .entry((membership.home(self.cluster.slot(&link.key)), link.key.domain))
                .or_default();
            pool.push((Timestamp::ZERO, Pooled(link.key.slug.to_string(), Some(owner))));
        }
        for ((home, domain), tokens) in pools {
            self.pool(home, domain, Origin::Reclaimed).push(tokens).await?;
        }
        Ok(())
    }

    /// A token that `owner` was not the last to have.
    pub(super) async fn take_from_pool(
        &self,
        domain: DomainId,
        owner: &str,
    ) -> Result<Option<Key>, StoreError> {
        let mut buffers = self.buffers.0.lock().await;
        let regions = &self.regions;
        for origin in [Origin::Reclaimed, Origin::Generated] {
            let buffer = buffers.entry((domain, origin)).or_default();
            let pool = self.pool(regions.here, domain, origin);
            loop {
                let fitting =
                    buffer.tokens.iter().position(|Pooled(_, last)| last.as_deref() != Some(owner));
                if let Some(Pooled(slug, _)) = fitting.and_then(|index| buffer.tokens.remove(index))
                {
                    let key = Key { domain, slug: Slug::from_stored(&slug) };
                    // A slot may have moved since, and a token create must need no other region.
                    if regions.ours().slots.contains(self.cluster.slot(&key)) {
                        return Ok(Some(key));
                    }
                } else if buffer.tokens.len() >= BUFFERED_MAX
                    || buffer.found_empty_at.is_some_and(|at| at.elapsed() < TICK)
                {
                    break;
                } else if let Some(mut batch) = pool.due(Timestamp::MAX, 1).await?.pop() {
                    pool.remove(&batch).await?;
                    buffer.tokens.extend(batch.items.drain(..));
                } else {
                    buffer.found_empty_at = Some(Instant::now());
                }
            }
        }
        Ok(None)
    }

    pub(crate) async fn get_pool(
        &self,
        caller: &Caller,
        request: v1::DomainRequest,
    ) -> Result<v1::Pool, ApiError> {
        self.calls
            .run("get_pool", caller, Role::Admin, async {
                self.count_pool(self.resolver.find_domain(Some(&request.domain)).await?.served.id)
                    .await
            })
            .await
    }

    pub(crate) async fn fill_pool(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::FillPoolRequest,
    ) -> Result<v1::Pool, ApiError> {
        self.calls
            .run("fill_pool", caller, Role::Admin, async {
                let domain = self.resolver.find_domain(Some(&request.domain)).await?;
                if !(1..=FILL_MAX).contains(&request.count) {
                    return Err(ApiError::invalid(
                        "count",
                        format_args!("it must be 1 to {FILL_MAX}"),
                    ));
                }
                self.check_generator()?;
                let id = domain.served.id;
                let mut tokens = Vec::new();
                for _ in 0..request.count {
                    tokens.push((
                        Timestamp::ZERO,
                        Pooled(self.generate(&domain.served).slug.to_string(), None),
                    ));
                    tokio::task::consume_budget().await;
                }
                self.pool(self.regions.here, id, Origin::Generated).push(tokens).await?;
                self.buffers
                    .0
                    .lock()
                    .await
                    .entry((id, Origin::Generated))
                    .or_default()
                    .found_empty_at = None;
                let event = Event::new(
                    &self.process,
                    EventKind::PoolFilled,
                    &caller.actor(),
                    self.resolver.domain_name(&domain.served),
                );
                self.writer.log_events(vec![event]).await?;
                self.count_pool(id).await
            })
            .await
    }

    async fn count_pool(&self, domain: DomainId) -> Result<v1::Pool, ApiError> {
        let mut pool = v1::Pool::default();
        for (origin, count) in
            [(Origin::Reclaimed, &mut pool.reclaimed), (Origin::Generated, &mut pool.generated)]
        {
            let queue = self.pool(self.regions.here, domain, origin);
            let batches = queue.due(Timestamp::MAX, BATCHES_COUNTED_MAX).await?;
            let pending = self
                .buffers
                .0
                .lock()
                .await
                .get(&(domain, origin))
                .map_or(0, |buffer| buffer.tokens.len());
            let in_queue: usize = batches.iter().map(|batch| batch.items.len()).sum();
            *count = (in_queue + pending) as u64;
            pool.more |= batches.len() == BATCHES_COUNTED_MAX as usize;
        }
        Ok(pool)
    }
}
