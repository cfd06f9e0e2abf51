//! Reading on from a cursor through the pages of events.

mod clicks;
mod cloud_event;

use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::Position;
use atalho_link::RegionId;
use atalho_model::{Event, EventCursor, EventFilter, PageOffset};
use atalho_replication::{Cluster, Regions};
use atalho_store::{Db, Process, StoreError};
use clicks::ClickEvents;

use crate::audit::{ConsumerOffset, EventPage, EventPages};
use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::repo::LinkRepo;
use crate::services::shared::{Presenter, Shared};

/// How often a reader who has caught up looks for more.
pub(crate) const POLL: Duration = Duration::from_millis(500);
/// A page has up to 128 KiB.
const PAGES_PER_READ: u32 = 4;
/// How long the first page of another region is waited for, before it is taken to be purged.
const REPLICATION_SECONDS: u64 = 10;

/// Reads events for streams and sinks, and presents them as CloudEvents.
pub(crate) struct EventReader {
    db: Db,
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    regions: Arc<Regions>,
    metrics: Arc<Metrics>,
    link_repo: Arc<LinkRepo>,
    event_pages: Arc<EventPages>,
    presenter: Arc<Presenter>,
    click_events: ClickEvents,
    retention: Duration,
}

impl EventReader {
    pub(crate) fn new(handles: &Handles, shared: &Shared) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            cluster: handles.replication.cluster.clone(),
            regions: handles.replication.regions.clone(),
            metrics: handles.metrics.clone(),
            link_repo: handles.link_repo.clone(),
            event_pages: handles.event_pages.clone(),
            presenter: shared.presenter.clone(),
            click_events: ClickEvents::new(handles, shared),
            retention: handles.settings.audit_retention,
        })
    }

    pub(super) fn all_regions(&self) -> Vec<RegionId> {
        self.regions.membership().regions.into_keys().collect()
    }

    /// After every event so far.
    pub(super) async fn cursor_now(&self) -> Result<EventCursor, StoreError> {
        self.event_pages.wait_for_consumer().await?;
        let now = self.process.now();
        let mut cursor = EventCursor { clicks: Position::before(now).0, ..EventCursor::default() };
        for region in self.all_regions() {
            let kept_until = (now + self.retention).seconds_rounded_up();
            cursor
                .pages
                .insert(region, PageOffset { page: self.pages_in(region).await?, kept_until });
        }
        Ok(cursor)
    }

    /// Whether it has pages that we never will, as after the store was put back from a backup.
    pub(super) async fn is_past_the_end(&self, cursor: &EventCursor) -> Result<bool, StoreError> {
        let here = self.regions.here;
        let Some(last) = cursor.pages.get(&here).and_then(|offset| offset.page.checked_sub(1))
        else {
            return Ok(false);
        };
        Ok(last >= self.pages_in(here).await?
            && EventPage::read(&self.db, here, last, 1).await?.0.is_empty())
    }

    /// The next events of `regions` that `filter` admits, and the cursor after them. It may move on
    /// with no events. Those of clicks are the primary region's.
    pub(crate) async fn read_after(
        &self,
        mut cursor: EventCursor,
        regions: &[RegionId],
        filter: &EventFilter,
    ) -> Result<(Vec<Event>, EventCursor), StoreError> {
        let (mut events, mut of_clicks) = (Vec::new(), Vec::new());
        if regions.contains(&self.regions.membership().primary) {
            of_clicks = self.click_events.read_after(&mut cursor.clicks, filter).await;
        }
        if !of_clicks.is_empty() {
            // A link can be clicked before its creation has been recorded.
            self.event_pages.wait_for_consumer().await?;
        }
        for &region in regions {
            let offset = cursor.pages.entry(region).or_default();
            let (pages, next_run) =
                EventPage::read(&self.db, region, offset.page, PAGES_PER_READ).await?;
            let found = pages.first().map_or(next_run, |first| first.page.0);
            if found > offset.page {
                // Some are missing. If they cannot have been purged, replication will bring them.
                let recorded = self.pages_in(region).await?;
                let is_gone = self.regions.ours().membership.state(region).is_gone();
                let now = self.process.now().millis() / 1000;
                let is_unread = *offset == PageOffset::default();
                if is_unread && offset.page < recorded && region != self.regions.here {
                    offset.kept_until = now + REPLICATION_SECONDS;
                } else if offset.page < recorded && (is_gone || offset.kept_until <= now) {
                    // One may have been recorded since we looked.
                    let again = EventPage::read(&self.db, region, offset.page, 1).await?.0;
                    let page = again.first().map_or(next_run, |first| first.page.0).min(recorded);
                    if page > offset.page && offset.page > 0 && offset.kept_until > 0 {
                        tracing::warn!(
                            "a reader of events is further behind than they are kept, and misses some"
                        );
                        self.metrics.overflow("event_retention");
                    }
                    // The rest of this gap is skipped without another word.
                    if page > offset.page {
                        *offset = PageOffset { page, kept_until: 0 };
                    }
                }
                continue;
            }
            for page in pages {
                if page.page.0 == offset.page {
                    *offset = PageOffset { page: offset.page + 1, kept_until: page.purge_at };
                    events.extend(page.into_events());
                }
            }
        }
        events.extend(of_clicks);
        events.retain(|event| filter.admits(event));
        Ok((events, cursor))
    }

    async fn pages_in(&self, region: RegionId) -> Result<u64, StoreError> {
        Ok(ConsumerOffset::of(&self.db, region).await?.pages)
    }
}
