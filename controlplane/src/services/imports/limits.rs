//! What all of a control plane's imports share: their rate, and their number.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_model::{ApiError, Code};
use atalho_replication::{Leases, Log};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::services::shared::Rates;

/// Enough for each step to have one.
const BATCHES_AT_ONCE: usize = 6;
/// How long a batch waits for a permit, and then for compaction.
const WAIT_MAX: Duration = Duration::from_secs(5);

pub(crate) struct ImportLimits {
    log: Arc<Log>,
    leases: Arc<Leases>,
    metrics: Arc<Metrics>,
    is_compacting_late: Arc<AtomicBool>,
    import_rate: NonZero<u32>,
    batches: Arc<Semaphore>,
    rates: Rates<String>,
}

impl ImportLimits {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            log: handles.replication.log.clone(),
            leases: handles.replication.leases.clone(),
            metrics: handles.metrics.clone(),
            is_compacting_late: handles.is_compacting_late.clone(),
            import_rate: handles.settings.import_rate,
            batches: Arc::new(Semaphore::new(BATCHES_AT_ONCE)),
            rates: Rates::default(),
        })
    }

    /// Waits until there is capacity for a batch, here and in the replicas' overlays.
    pub(super) async fn admit(
        &self,
        owner: &String,
        links: usize,
    ) -> Result<OwnedSemaphorePermit, ApiError> {
        let rate = f64::from(self.import_rate.get());
        self.rates.admit(owner, rate, "the imports of one owner").map_err(|refusal| {
            let mut slower = Code::RateLimited
                .because(format_args!("one owner may import {rate} links a second"));
            slower.retry_after = refusal.retry_after;
            slower
        })?;
        self.rates.charge(owner, rate, links.saturating_sub(1));
        let permit = tokio::time::timeout(WAIT_MAX, async {
            let permit = self.batches.clone().acquire_owned().await.ok();
            while self.is_compacting_late.load(Relaxed) {
                sleep(WAIT_MAX / 100).await;
            }
            self.leases.wait_for_stragglers(self.log.head(), WAIT_MAX / 5).await;
            permit
        });
        permit.await.ok().flatten().ok_or_else(|| {
            self.metrics.overflow("imports");
            Code::Unavailable.because("imports come faster than they are stored and compacted")
        })
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;
    use atalho_store::Process;

    use super::*;

    #[tokio::test]
    async fn a_batch_that_gets_no_permit_is_refused() {
        let (core, _folder) = crate::fixture::start(Process::real(), |_| {}).await;
        let (limits, owner, mut permits) =
            (ImportLimits::new(&core.handles), "ann".into(), Vec::new());
        let [at_once, seconds] = limit("Calls of all imports under way").values();
        for _ in 0..at_once {
            permits.push(limits.admit(&owner, 1).await.unwrap());
        }
        tokio::time::pause();
        let began = tokio::time::Instant::now();
        assert_eq!(limits.admit(&owner, 1).await.unwrap_err().code, Code::Unavailable);
        assert_eq!(began.elapsed().as_secs(), seconds as u64);
    }
}
