//! Admission control for writes: how many may be under way, and how long a caller waits.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::{ApiError, Caller, Code};
use atalho_replication::{HealthCheck, Job, Leadership, Regions, WriteGuard, Writer};
use atalho_store::Process;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::rates::Rates;
use super::tenant_limits::TenantLimits;
use crate::handles::Handles;
use crate::metrics::Metrics;

/// Links being written at once. Past it, writes get 503.
const WRITES_MAX: usize = 16_384;
/// So that floods of batches leave capacity for single writes, takedowns among them.
const KEPT_FROM_BATCHES: usize = 4096;
/// How long a caller waits. The write itself goes on to a known end.
pub(crate) const WRITE_DEADLINE: Duration = Duration::from_secs(10);

/// Admits each write, runs it as a task of its own, and drains them all at a stop.
pub(crate) struct Writes {
    process: Arc<Process>,
    regions: Arc<Regions>,
    writer: Arc<Writer>,
    health: Arc<HealthCheck>,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    tenant_limits: Arc<TenantLimits>,
    key_rates: Arc<Rates<String>>,
    capacity: Arc<Semaphore>,
    /// The writes under way, which a clean stop waits for.
    tracker: TaskTracker,
    last_call_at: Mutex<Option<Instant>>,
}

impl Writes {
    pub(crate) fn new(
        handles: &Handles,
        tenant_limits: &Arc<TenantLimits>,
        key_rates: &Arc<Rates<String>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            process: handles.replication.process.clone(),
            regions: handles.replication.regions.clone(),
            writer: handles.replication.writer.clone(),
            health: handles.replication.health.clone(),
            leadership: handles.replication.leadership.clone(),
            metrics: handles.metrics.clone(),
            tenant_limits: tenant_limits.clone(),
            key_rates: key_rates.clone(),
            capacity: Arc::new(Semaphore::new(WRITES_MAX)),
            tracker: TaskTracker::new(),
            last_call_at: Mutex::default(),
        })
    }

    /// Runs a write of `links` links as a task of its own, so that a caller who hangs up cannot
    /// leave a link stored and not logged.
    pub(crate) async fn run<S, T, F>(
        &self,
        service: &Arc<S>,
        links: usize,
        write: impl FnOnce(Arc<S>) -> F,
    ) -> Result<T, ApiError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        self.run_boxed(links, Box::pin(write(service.clone()))).await
    }

    async fn run_boxed<T: Send + 'static>(
        &self,
        links: usize,
        write: BoxFuture<'static, Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        if self.tracker.is_closed() {
            return Err(ApiError::stopping());
        }
        let overflow = |bound, detail| {
            self.metrics.overflow(bound);
            Code::Unavailable.because(detail)
        };
        let permit =
            self.capacity.clone().try_acquire_many_owned(links.try_into().unwrap_or(u32::MAX));
        let permit = permit
            .ok()
            .filter(|_| links <= 1 || self.capacity.available_permits() >= KEPT_FROM_BATCHES);
        let permit = permit.ok_or_else(|| overflow("writes", "too many writes are under way"))?;

        let write = self.tracker.track_future(async move { (write.await, permit).0 });
        let task = self.process.spawn(write);
        match tokio::time::timeout(WRITE_DEADLINE, task).await {
            Ok(Ok(Some(result))) => result,
            _ => Err(overflow(
                "write_deadline",
                "the write is taking too long, and may yet be applied",
            )),
        }
    }

    /// The same, within the limits of the caller's owner.
    pub(crate) async fn run_as<S, T, F>(
        &self,
        service: &Arc<S>,
        caller: &Caller,
        links: usize,
        write: impl FnOnce(Arc<S>, Caller) -> F,
    ) -> Result<T, ApiError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        *self.last_call_at.lock() = Some(Instant::now());
        let permit = self.tenant_limits.of(&caller.owner).acquire_links(links).await;
        let permit = permit.inspect_err(|_| self.metrics.overflow("owner_share"))?;
        if let Some((id, rate)) = caller.key_id.as_ref().zip(caller.rate) {
            // The call itself has been charged for.
            self.key_rates.charge(id, rate, links.saturating_sub(1));
        }
        self.run(service, links, |service| {
            let write = write(service, caller.clone());
            async move { (write.await, permit).0 }
        })
        .await
    }

    /// Begins one attempt at a write, unless this region takes none.
    pub(crate) fn begin(&self) -> Result<WriteGuard<'_>, ApiError> {
        let (guard, regions) = (self.writer.begin_write(), &self.regions);
        let refusal = self
            .health
            .why_region_takes_no_writes(guard.region_state.membership.state(regions.here));
        refusal.map_or(Ok(guard), |cause| Err(Code::Unavailable.because(cause)))
    }

    /// Whether this control plane leads maintenance, and can write.
    pub(crate) fn may_run_maintenance(&self) -> bool {
        self.leadership.is_leader(Job::Maintenance)
            && !self.tracker.is_closed()
            && self.begin().is_ok()
    }

    /// When a caller last wrote anything but an import.
    pub(crate) fn last_call_at(&self) -> Option<Instant> {
        *self.last_call_at.lock()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.tracker.is_closed()
    }

    /// Takes no more, and waits for those under way.
    pub(crate) async fn drain(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use atalho_limits::limit;
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn stalled_writes_use_up_the_capacity_batches_first_and_then_run_out_of_time() {
        let (core, _folder) = crate::fixture::start(Process::real(), |_| {}).await;
        let service = &core.services.shared.writes;

        let stall = |links| service.run(service, links, |_| pending::<Result<(), ApiError>>());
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
