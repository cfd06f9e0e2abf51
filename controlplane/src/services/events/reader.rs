//! Reading on from a cursor through the pages of events.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::RegionId;
use atalho_model::{Bookmark, Event, EventRetention, Lane, Mark, Series};
use atalho_replication::{Cluster, Regions};
use atalho_store::{Db, Process, StoreError};

use crate::audit::{EventPages, Page, Progress};
use crate::clicks::Ledger;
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

fn lanes(regions: &[RegionId]) -> Vec<Lane> {
    regions
        .iter()
        .flat_map(|&region| [Lane(region, Series::Changes), Lane(region, Series::Clicks)])
        .collect()
}

pub(crate) struct EventReader {
    db: Db,
    process: Arc<Process>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) regions: Arc<Regions>,
    metrics: Arc<Metrics>,
    pub(super) link_repo: Arc<LinkRepo>,
    event_pages: Arc<EventPages>,
    pub(super) presenter: Arc<Presenter>,
    retention: EventRetention,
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
            retention: handles.settings.retention(),
        })
    }

    pub(super) fn all_regions(&self) -> Vec<RegionId> {
        self.regions.membership().regions.into_keys().collect()
    }

    /// After every event so far.
    pub(super) async fn cursor_now(&self) -> Result<Bookmark, StoreError> {
        self.event_pages.wait_for_consumer().await?;
        let mut bookmark = Bookmark::default();
        for lane in lanes(&self.all_regions()) {
            bookmark.0.insert(
                lane,
                Mark {
                    page: self.pages_in(lane).await?,
                    kept_until: self.retention.purge_at(lane.1, self.process.now()),
                },
            );
        }
        Ok(bookmark)
    }

    /// Whether it has pages that we never will, as after the store was put back from a backup.
    pub(super) async fn is_past_the_end(&self, bookmark: &Bookmark) -> Result<bool, StoreError> {
        for lane in lanes(&[self.regions.here]) {
            if let Some(last) = bookmark.0.get(&lane).and_then(|mark| mark.page.checked_sub(1))
                && last >= self.pages_in(lane).await?
                && Page::read(&self.db, lane, last, 1).await?.0.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The next events of `regions`, and the bookmark after them. It may move on with no events.
    pub(crate) async fn read_on(
        &self,
        mut bookmark: Bookmark,
        regions: &[RegionId],
    ) -> Result<(Vec<Event>, Bookmark), StoreError> {
        let mut events = Vec::new();
        for lane in lanes(regions) {
            let mark = bookmark.0.entry(lane).or_default();
            let (pages, next_run) = Page::read(&self.db, lane, mark.page, PAGES_PER_READ).await?;
            let found = pages.first().map_or(next_run, |first| first.page.0);
            if found > mark.page {
                // Some are missing. If they cannot have been purged, replication will bring them.
                let filed = self.pages_in(lane).await?;
                let is_gone = self.regions.ours().membership.state(lane.0).is_gone();
                let now = self.process.now().millis() / 1000;
                let is_unread = *mark == Mark::default();
                if is_unread && mark.page < filed && lane.0 != self.regions.here {
                    mark.kept_until = now + REPLICATION_SECONDS;
                } else if mark.page < filed && (is_gone || mark.kept_until <= now) {
                    // One may have been filed since we looked.
                    let again = Page::read(&self.db, lane, mark.page, 1).await?.0;
                    let page = again.first().map_or(next_run, |first| first.page.0).min(filed);
                    if page > mark.page && mark.page > 0 && mark.kept_until > 0 {
                        tracing::warn!(
                            "a reader of events is further behind than they are kept, and misses some"
                        );
                        self.metrics.overflow("event_retention");
                    }
                    // The rest of this gap is skipped without another word.
                    if page > mark.page {
                        *mark = Mark { page, kept_until: 0 };
                    }
                }
                continue;
            }
            for page in pages {
                if page.page.0 == mark.page {
                    *mark = Mark { page: mark.page + 1, kept_until: page.purge_at };
                    events.extend(page.events);
                }
            }
        }
        Ok((events, bookmark))
    }

    async fn pages_in(&self, Lane(region, series): Lane) -> Result<u64, StoreError> {
        Ok(match series {
            Series::Changes => Progress::of(&self.db, region).await?.pages,
            Series::Clicks => Ledger::of(&self.db, region).await?.pages,
        })
    }
}
