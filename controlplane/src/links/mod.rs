//! The service behind both REST and gRPC.

mod admin;
mod change;
mod claim;
mod commit;
mod create;
mod idempotency;
mod index;
mod input;
mod list;
mod loops;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_link::Slug;
use atalho_protocol::v1;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::Settings;
use crate::error::{ApiError, Code, InField};
use crate::instance::Instance;
use crate::keys::{Caller, Role};
use crate::log::Ticket;
use crate::record::{Held, Record};
use crate::region::State;
pub(crate) use idempotency::IdempotencyRow;
pub(crate) use index::{Index, IndexRow};

/// Links being written at once. Past it, writes get 503.
const WRITES_MAX: usize = 16_384;
/// How long a caller waits. The write itself goes on to a known end.
const WRITE_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Links {
    pub(crate) instance: Arc<Instance>,
    room: Arc<Semaphore>,
    /// Held while writing a link whose target is another of our links.
    chaining: tokio::sync::Mutex<()>,
    /// The writes under way, which a clean stop waits for.
    pub(crate) writes: TaskTracker,
}

impl Links {
    pub(crate) fn new(instance: Arc<Instance>) -> Self {
        let room = Arc::new(Semaphore::new(WRITES_MAX));
        Self { instance, room, chaining: Default::default(), writes: TaskTracker::new() }
    }

    pub(crate) async fn get(
        &self,
        caller: &Caller,
        request: v1::LinkRequest,
    ) -> Result<v1::Link, ApiError> {
        self.call("get", caller, async {
            let (record, _) = self.find(&request).await?;
            Ok(self.present(record))
        })
        .await
    }

    /// Checks the caller's role, runs an operation, and counts it.
    async fn call<T>(
        &self,
        operation: &'static str,
        caller: &Caller,
        run: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let started = Instant::now();
        let result = match caller.role {
            Role::Admin => {
                self.instance.db.unless_away(run).await.unwrap_or_else(|e| Err(e.into()))
            }
            Role::Node => Err(Code::Forbidden.because("a node's key can only follow the feed")),
        };
        let (operation, outcome) =
            (("operation", operation), result.as_ref().map_or_else(|e| e.code.name(), |_| "ok"));
        self.instance.metrics.calls.get_or_create(&[operation, ("outcome", outcome)]).inc();
        self.instance
            .metrics
            .call_seconds
            .get_or_create(&[operation])
            .observe(started.elapsed().as_secs_f64());
        result
    }

    /// Runs a write of `links` links as a task of its own, so that a caller who hangs up cannot
    /// leave a link stored and not logged.
    async fn write<T, F>(
        self: &Arc<Self>,
        links: usize,
        write: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, ApiError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        if self.writes.is_closed() {
            return Err(Code::Unavailable.because("the control plane is stopping"));
        }
        let overflow = |bound, detail| {
            self.instance.metrics.overflow(bound);
            Code::Unavailable.because(detail)
        };
        let room = self.room.clone().try_acquire_many_owned(links.try_into().unwrap_or(u32::MAX));
        let room = room.map_err(|_| overflow("writes", "too many writes are under way"))?;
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

    /// Begins one attempt at a write, unless this region takes none.
    fn ticket(&self) -> Result<Ticket<'_>, ApiError> {
        let (ticket, regions) = (self.instance.ticket(), &self.instance.regions);
        match ticket.roster.membership.state(regions.here) {
            _ if self.instance.is_stray.load(Relaxed) => {
                Err(Code::Unavailable.because("the store belongs to an older cluster; see the log"))
            }
            State::Active => Ok(ticket),
            state => Err(Code::Unavailable.because(format_args!(
                "region {} is {}, and takes no writes",
                regions.name,
                state.name()
            ))),
        }
    }

    fn settings(&self) -> &Settings {
        &self.instance.settings
    }

    /// The link that a request names, and the request id to name when replacing it.
    async fn find(&self, request: &v1::LinkRequest) -> Result<(Record, Option<String>), ApiError> {
        let not_found =
            || Code::NotFound.because(format_args!("there is no link {:?}", request.slug));
        self.check_domain(request.domain.as_deref())
            .map_err(|cause| Code::NotFound.because(cause))?;
        let slug = request
            .slug
            .parse::<Slug>()
            .ok()
            .or_else(|| self.settings().public_url.slug_of(&request.slug));
        let key = slug.ok_or_else(not_found)?.into();
        let Held { record, expected } = self.instance.held(&key).await?;
        Ok((record.ok_or_else(not_found)?, expected))
    }

    fn check_domain(&self, domain: Option<&str>) -> Result<(), String> {
        let ours = self.settings().public_url.domain();
        match domain.filter(|domain| !domain.is_empty() && !domain.eq_ignore_ascii_case(ours)) {
            Some(other) => Err(format!("there is no domain {other:?}; the only one is {ours}")),
            None => Ok(()),
        }
    }

    fn check_domain_field(&self, domain: Option<&str>) -> Result<(), ApiError> {
        self.check_domain(domain).in_field("domain")
    }

    fn present(&self, record: Record) -> v1::Link {
        record.into_api(&self.settings().public_url, self.instance.process.now())
    }
}
