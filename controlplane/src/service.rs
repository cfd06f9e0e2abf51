//! The service behind both REST and gRPC, and what every one of its calls goes through.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::OwnerMark;
use atalho_model::{ApiError, Caller, Code, Event, Policy, Role, Terms};
use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::instance::Instance;
use crate::links::import::Budget;
use crate::log::Ticket;
use crate::owners::{Rates, Shares, Usage};
use crate::settings::Settings;
use crate::tokens::Tokens;

/// Links being written at once. Past it, writes get 503.
const WRITES_MAX: usize = 16_384;
/// So that floods of batches leave room for single writes, takedowns among them.
const KEPT_FROM_BATCHES: usize = 4096;
/// How long a caller waits. The write itself goes on to a known end.
pub(crate) const WRITE_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Service {
    pub(crate) instance: Arc<Instance>,
    room: Arc<Semaphore>,
    /// Held while writing a link whose target is another of our links.
    pub(crate) chaining: tokio::sync::Mutex<()>,
    /// The writes under way, which a clean stop waits for.
    pub(crate) writes: TaskTracker,
    /// Edges' logs are read whole, and so one at a time.
    pub(crate) edge_logs: Arc<Semaphore>,
    /// Passwords are hashed one at a time.
    pub(crate) hashing: Arc<Semaphore>,
    pub(crate) imports: Budget,
    pub(crate) shares: Shares,
    pub(crate) key_rates: Rates<String>,
    /// The end of the last token that was signed.
    pub(crate) last_token: parking_lot::Mutex<atalho_link::Timestamp>,
    pub(crate) usage: Usage,
    pub(crate) tokens: Tokens,
}

impl Service {
    /// Starts its workers too. They end with the process.
    pub(crate) fn start(instance: Arc<Instance>) -> Arc<Self> {
        let this = Arc::new(Self {
            room: Arc::new(Semaphore::new(WRITES_MAX)),
            chaining: Default::default(),
            writes: TaskTracker::new(),
            edge_logs: Arc::new(Semaphore::new(1)),
            hashing: Arc::new(Semaphore::new(1)),
            imports: Budget::default(),
            shares: Shares::default(),
            key_rates: Rates::default(),
            last_token: Default::default(),
            usage: Usage::default(),
            tokens: Tokens::new(&instance.process),
            instance,
        });
        this.instance.spawn(async |instance| instance.file_for_ever().await);
        this.instance.spawn(async |instance| instance.fold_for_ever().await);
        this.instance.process.spawn(this.clone().move_links_on_for_ever());
        this.instance.process.spawn(this.clone().erase_for_ever());
        this.instance.spawn(async |instance| instance.record_nodes_for_ever().await);
        this
    }

    /// Checks that the caller has at least the role `needed`, runs an operation, and counts it.
    pub(crate) async fn call<T>(
        &self,
        operation: &'static str,
        caller: &Caller,
        needed: Role,
        run: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let (started, metrics) = (Instant::now(), &self.instance.metrics);
        let result = async {
            // Its message may have come long after its key was checked.
            self.instance.check_not_revoked(caller)?;
            caller.must_be(needed)?;
            if needed > Role::Viewer && caller.role != Role::Admin {
                self.check_not_blocked(&caller.owner)?;
            }
            self.instance.db.unless_away(run).await?
        };
        let result = result.await;
        let operation = ("operation", operation);
        let outcome = result.as_ref().map_or_else(|e| e.code.name(), |_| "ok");
        metrics.calls.get_or_create(&[operation, ("outcome", outcome)]).inc();
        metrics.call_seconds.get_or_create(&[operation]).observe(started.elapsed().as_secs_f64());
        result
    }

    pub(crate) fn check_not_blocked(&self, owner: &str) -> Result<(), ApiError> {
        match self
            .instance
            .policies
            .rules(|rules| rules.stop(OwnerMark::of(owner), b"", None).is_some())
        {
            true => Err(Code::OwnerBlocked.because(format_args!("the owner {owner:?} is blocked"))),
            false => Ok(()),
        }
    }

    /// Runs a write of `links` links as a task of its own, so that a caller who hangs up cannot
    /// leave a link stored and not logged.
    pub(crate) async fn write<T, F>(
        self: &Arc<Self>,
        links: usize,
        write: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, ApiError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        if self.writes.is_closed() {
            return Err(ApiError::stopping());
        }
        let overflow = |bound, detail| {
            self.instance.metrics.overflow(bound);
            Code::Unavailable.because(detail)
        };
        let room = self.room.clone().try_acquire_many_owned(links.try_into().unwrap_or(u32::MAX));
        let room =
            room.ok().filter(|_| links <= 1 || self.room.available_permits() >= KEPT_FROM_BATCHES);
        let room = room.ok_or_else(|| overflow("writes", "too many writes are under way"))?;
        let write = write(self.clone());
        let write = self.writes.track_future(async move { (write.await, room).0 });
        let task = self.instance.process.spawn(write);
        match tokio::time::timeout(WRITE_DEADLINE, task).await {
            Ok(Ok(Some(result))) => result,
            _ => Err(overflow(
                "write_deadline",
                "the write is taking too long, and may yet be applied",
            )),
        }
    }

    /// The same, out of one caller's share of the room.
    pub(crate) async fn write_as<T, F>(
        self: &Arc<Self>,
        caller: &Caller,
        links: usize,
        write: impl FnOnce(Arc<Self>, Caller) -> F,
    ) -> Result<T, ApiError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        self.imports.note_other_write();
        let share = self.shares.of(&caller.owner).room_for_links(links).await;
        let share = share.inspect_err(|_| self.instance.metrics.overflow("owner_share"))?;
        if let Some((id, rate)) = caller.key_id.as_ref().zip(caller.rate) {
            // The call itself has been charged for.
            self.key_rates.charge(id, rate, links.saturating_sub(1));
        }
        self.write(links, |service| {
            let write = write(service, caller.clone());
            async move { (write.await, share).0 }
        })
        .await
    }

    /// Changes a policy. `decide` sees every one that the region has acknowledged.
    pub(crate) async fn amend_policy(
        self: &Arc<Self>,
        decide: impl FnOnce(&Self) -> Result<(Terms, Event), ApiError> + Send + 'static,
    ) -> Result<Policy, ApiError> {
        self.write(0, async move |service| {
            let instance = &service.instance;
            let _amending = instance.policies.amending.lock().await;
            let ticket = service.ticket()?;
            instance.refresh_policies().await?;
            let (terms, event) = decide(&service)?;
            let _no_loop = service.refuse_loop_of_domains(&terms).await?;
            instance.enact(&ticket, terms, Some(event)).await
        })
        .await
    }

    /// Begins one attempt at a write, unless this region takes none.
    pub(crate) fn ticket(&self) -> Result<Ticket<'_>, ApiError> {
        let (ticket, regions) = (self.instance.ticket(), &self.instance.regions);
        let refusal =
            self.instance.why_region_takes_no_writes(ticket.roster.membership.state(regions.here));
        refusal.map_or(Ok(ticket), |cause| Err(Code::Unavailable.because(cause)))
    }

    /// Draws the same for the same `seed` throughout the cluster, and nothing that an outsider can foresee.
    pub(crate) fn secret_generator(&self, seed: &impl Serialize) -> ChaCha20Rng {
        let seed = serde_json::to_vec(&(self.instance.cluster.slot_key, seed)).unwrap_or_default();
        ChaCha20Rng::from_seed(Sha256::digest(seed).into())
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.instance.settings
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use atalho_limits::limit;
    use atalho_store::Process;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn stalled_writes_fill_the_room_batches_first_and_then_run_out_of_time() {
        let (instance, _folder) = crate::fixture::instance(Process::real()).await;
        let service = Service::start(instance);

        let stall = |links| service.write(links, |_| pending::<Result<(), ApiError>>());
        let refusal = |links| stall(links).now_or_never().map(|outcome| outcome.unwrap_err().code);
        let [most, kept] = limit("Links being written").values();
        assert_eq!(refusal(most - kept + 1), Some(Code::Unavailable));
        assert_eq!(refusal(most - kept), None);
        assert_eq!(refusal(2), Some(Code::Unavailable));
        assert!((0..kept).all(|_| refusal(1).is_none()));
        assert_eq!(refusal(1), Some(Code::Unavailable));

        tokio::time::pause();
        let (began, late) = (Instant::now(), stall(0).await.unwrap_err());
        assert!(late.to_string().contains("too long"));
        assert_eq!(began.elapsed().as_secs(), limit("Time for a write").duration().as_secs());
    }
}
