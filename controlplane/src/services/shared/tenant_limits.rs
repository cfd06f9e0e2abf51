//! Each owner's limits on a control plane. An owner who sends too much waits in a queue of its own.

use std::collections::HashMap;
use std::fmt::Arguments;
use std::sync::Arc;
use std::time::Duration;

use atalho_model::{ApiError, Code};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

/// A quarter of the control plane's calls.
const CALLS_MAX: usize = 1024;
/// An owner with no more than this under way is let in however busy the others keep us.
const FEW_CALLS: usize = 4;
/// Two batches, which finish well within a write's deadline. More wait, and then get 429.
const LINKS_MAX: usize = 2048;
const LINKS_WAIT: Duration = Duration::from_secs(5);
const EXPORTS_MAX: usize = 8;
/// Eight of the largest requests, together with the answers that it has not taken yet.
const BODY_BYTES_MAX: usize = 128 << 20;
/// Links that one owner has at the store at once, when it is alone and when it is not. Another's
/// write waits behind these, and behind no more.
const PERMITS_ALONE: u32 = 512;
const PERMITS_CONTENDED: u32 = 32;
/// How long after another owner's last permit the lower limit applies.
const CONTENTION_WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct TenantLimits {
    /// Only owners with a key get here, so the policies bound this.
    all: Mutex<HashMap<String, OwnerLimits>>,
    /// Who took a permit last and when, and when anyone else did.
    latest: Mutex<(String, Option<Instant>, Option<Instant>)>,
}

/// The semaphores and locks of one owner. Clones share them.
#[derive(Clone)]
pub(crate) struct OwnerLimits {
    calls: Arc<Semaphore>,
    links: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
    permits: Arc<Semaphore>,
    exports: Arc<Semaphore>,
    /// Held by the one of its writes that may wait for the lock on chains of links.
    pub(crate) chaining: Arc<tokio::sync::Mutex<()>>,
    /// The same for the permit to hash a password.
    pub(crate) hashing: Arc<tokio::sync::Mutex<()>>,
}

type Permit = Result<OwnedSemaphorePermit, ApiError>;

impl TenantLimits {
    pub(crate) fn of(&self, owner: &str) -> OwnerLimits {
        let mut all = self.all.lock();
        let new = || {
            let sizes = [CALLS_MAX, LINKS_MAX, BODY_BYTES_MAX, PERMITS_ALONE as usize, EXPORTS_MAX];
            let [calls, links, body_bytes, permits, exports] =
                sizes.map(|size| Arc::new(Semaphore::new(size)));
            let (chaining, hashing) = Default::default();
            OwnerLimits { calls, links, body_bytes, permits, exports, chaining, hashing }
        };
        all.get(owner)
            .cloned()
            .unwrap_or_else(|| all.entry(owner.into()).or_insert_with(new).clone())
    }

    /// Waits until `owner` may go to the store with one more link.
    pub(crate) async fn permit(&self, owner: &str) -> Option<OwnedSemaphorePermit> {
        self.permits(owner, 1).await
    }

    /// The same for a link with `tags`, each of which adds rows to the index.
    pub(crate) async fn permit_to_write(
        &self,
        owner: &str,
        tags: usize,
    ) -> Option<OwnedSemaphorePermit> {
        self.permits(owner, 1 + tags / 2).await
    }

    /// The same for several links. More than it may have at once take all of its share.
    pub(crate) async fn permits(&self, owner: &str, links: usize) -> Option<OwnedSemaphorePermit> {
        let is_contended = {
            let (last, last_at, other_at) = &mut *self.latest.lock();
            if last != owner {
                (*last, *other_at) = (owner.into(), *last_at);
            }
            *last_at = Some(Instant::now());
            other_at.is_some_and(|at| at.elapsed() < CONTENTION_WINDOW)
        };
        let weight = if is_contended { PERMITS_ALONE / PERMITS_CONTENDED } else { 1 };
        let weight = weight.saturating_mul(links.try_into().unwrap_or(u32::MAX));
        self.of(owner).permits.acquire_many_owned(weight.min(PERMITS_ALONE)).await.ok()
    }
}

impl OwnerLimits {
    pub(crate) fn acquire_call(&self) -> Permit {
        drop(self.acquire_body(1)?);
        take(&self.calls, 1, format_args!("{CALLS_MAX} calls"))
    }

    pub(crate) fn has_few_calls(&self) -> bool {
        CALLS_MAX - self.calls.available_permits() <= FEW_CALLS
    }

    pub(crate) fn acquire_export(&self) -> Permit {
        take(&self.exports, 1, format_args!("{EXPORTS_MAX} exports and streams"))
    }

    /// An answer cannot be refused any more, so it takes what is left, and later calls are refused.
    pub(crate) fn acquire_answer(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.acquire_body(bytes.min(self.body_bytes.available_permits())).ok()
    }

    pub(crate) async fn acquire_links(&self, links: usize) -> Permit {
        let acquire = self.links.clone().acquire_many_owned(links.try_into().unwrap_or(u32::MAX));
        tokio::time::timeout(LINKS_WAIT, acquire)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| too_many(format_args!("{LINKS_MAX} links")))
    }

    pub(crate) fn acquire_body(&self, bytes: usize) -> Permit {
        let mebibytes = BODY_BYTES_MAX >> 20;
        take(&self.body_bytes, bytes, format_args!("{mebibytes} MiB of requests and answers"))
    }
}

fn take(semaphore: &Arc<Semaphore>, amount: usize, limit: Arguments<'_>) -> Permit {
    let taken = semaphore.clone().try_acquire_many_owned(amount.try_into().unwrap_or(u32::MAX));
    taken.map_err(|_| too_many(limit))
}

fn too_many(limit: Arguments<'_>) -> ApiError {
    Code::RateLimited.because(format_args!("one owner may have {limit} under way"))
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_has_the_store_to_itself_only_while_nobody_else_wants_it() {
        let limits = TenantLimits::default();
        let permit = |owner| tokio::task::unconstrained(limits.permit(owner)).now_or_never();
        let flood = || Vec::from_iter(std::iter::from_fn(|| permit("flood")));
        let [contended, alone] = limit("An owner's links at the store").values();
        let held = flood();
        assert!(held.len() == alone && permit("quiet").is_some());
        drop(held);
        assert_eq!(flood().len(), contended);
        tokio::time::advance(CONTENTION_WINDOW).await;
        assert_eq!(flood().len(), alone);

        let (writing, began) = (limit("An owner's links being written"), Instant::now());
        let [links, _] = writing.values();
        let _all = limits.of("flood").acquire_links(links).await.unwrap();
        assert_eq!(limits.of("flood").acquire_links(1).await.unwrap_err().code, Code::RateLimited);
        assert_eq!(began.elapsed(), writing.duration());
        assert!(limits.of("quiet").acquire_links(1000).await.is_ok());
    }
}
