//! Where a new link's token comes from: the generator, or the pool.

mod guard;
mod pool;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use atalho_link::{Domain, Key, Token};
use atalho_model::{ApiError, Code};
use atalho_replication::{Cluster, Regions, Writer};
use atalho_store::{Db, Process};
use guard::CollisionGuard;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::services::shared::{Calls, DomainResolver, Shared};

/// With one slot of 256, this many draws all miss it once in 10^17 times.
const DRAWS_MAX: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Generator,
    Pool,
}

/// Draws tokens for new links, guards the generator, and manages the pool.
pub(crate) struct Tokens {
    db: Db,
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    regions: Arc<Regions>,
    writer: Arc<Writer>,
    metrics: Arc<Metrics>,
    keys_taken: Arc<AtomicU64>,
    calls: Arc<Calls>,
    resolver: Arc<DomainResolver>,
    pool_share: f64,
    pool_stands_in: bool,
    generator: Mutex<StdRng>,
    guard: Mutex<CollisionGuard>,
    buffers: pool::TokenBuffers,
}

impl Tokens {
    pub(crate) fn new(handles: &Handles, shared: &Shared) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            cluster: handles.replication.cluster.clone(),
            regions: handles.replication.regions.clone(),
            writer: handles.replication.writer.clone(),
            metrics: handles.metrics.clone(),
            keys_taken: handles.keys_taken.clone(),
            calls: shared.calls.clone(),
            resolver: shared.resolver.clone(),
            pool_share: handles.settings.pool_share,
            pool_stands_in: handles.settings.pool_stands_in,
            generator: Mutex::new(handles.replication.process.draw(StdRng::from_rng)),
            guard: Mutex::default(),
            buffers: pool::TokenBuffers::default(),
        })
    }

    /// Whether this create is among the share that draws from the pool.
    pub(crate) fn prefers_pool(&self) -> bool {
        let share = self.pool_share;
        share > 0.0 && self.process.draw(|random| random.random::<f64>()) < share
    }

    pub(crate) async fn token(
        &self,
        domain: &Domain,
        owner: &str,
        prefers_pool: bool,
    ) -> Result<(Key, Source), ApiError> {
        let sound = self.check_generator();
        let uses_pool = if sound.is_ok() { prefers_pool } else { self.pool_stands_in };
        if uses_pool && let Some(key) = self.take_from_pool(domain.id, owner).await? {
            self.metrics.pooled_tokens.inc();
            return Ok((key, Source::Pool));
        }
        sound.map(|()| (self.generate(domain), Source::Generator))
    }

    /// Tells the guard what became of a token from the generator.
    pub(crate) fn note_draw(&self, domain: &Domain, collided: bool) {
        let space = if domain.case_insensitive { Token::LOWER_CASE_COUNT } else { Token::COUNT };
        let occupancy = self.keys_taken.load(Relaxed) as f64 / space as f64;
        self.metrics.token_collisions.inc_by(collided.into());
        if self.guard.lock().observe(collided, occupancy.min(1.0)) {
            self.metrics.token_guard_trips.inc();
            tracing::error!(
                "tokens collide far too often, so none is generated for a minute; restart this control plane"
            );
        }
    }

    fn check_generator(&self) -> Result<(), ApiError> {
        if self.guard.lock().is_tripped() {
            let cause = "the token generator collides too often; a chosen slug still works";
            return Err(Code::Unavailable.because(cause));
        }
        Ok(())
    }

    /// A token in one of our slots, if we have any. To anyone without the slots' secret it looks like
    /// any other.
    fn generate(&self, domain: &Domain) -> Key {
        let slots = self.regions.ours().slots;
        let generator = &mut *self.generator.lock();
        let mut draw = || {
            let token = if domain.case_insensitive {
                Token::draw_lower_case(generator)
            } else {
                Token::draw(generator)
            };
            Key { domain: domain.id, slug: token.into() }
        };
        let is_ours = |key: &Key| slots.is_empty() || slots.contains(self.cluster.slot(key));
        std::iter::repeat_with(&mut draw).take(DRAWS_MAX).find(is_ours).unwrap_or_else(draw)
    }
}
