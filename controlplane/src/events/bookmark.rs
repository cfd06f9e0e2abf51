//! A reader's place in the trail. It means the same at every control plane.

use std::collections::BTreeMap;

use atalho_link::RegionId;
use atalho_store::StoreError;
use serde::{Deserialize, Serialize};

use crate::clicks::Ledger;
use crate::instance::Instance;
use crate::trail::{Event, Lane, Progress, Series};

/// A page has up to 128 KiB.
const PAGES_PER_READ: u32 = 4;
/// How long the first page of another region is waited for, before it is taken to be purged.
const REPLICATION_SECONDS: u64 = 10;

/// As text: for each lane its region, a letter, its next page and a time, with dashes between lanes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Bookmark(BTreeMap<Lane, Mark>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    page: u64,
    /// The second until which the store keeps that page, at least.
    kept_until: u64,
}

impl Bookmark {
    pub(super) const START: &str = "start";

    /// Takes over another's place in the lanes of `regions`, where that is further on.
    pub(super) fn catch_up_with(&mut self, other: &Self, regions: &[RegionId]) {
        for (&lane, &mark) in other.0.iter().filter(|(lane, _)| regions.contains(&lane.0)) {
            let ours = self.0.entry(lane).or_default();
            *ours = mark.max(*ours);
        }
    }
}

impl From<Bookmark> for String {
    fn from(bookmark: Bookmark) -> Self {
        if bookmark.0.is_empty() {
            return Bookmark::START.into();
        }
        let text = |(Lane(region, series), Mark { page, kept_until })| {
            let letter = if series == Series::Clicks { "c" } else { "e" };
            format!("{}.{letter}.{page}.{kept_until}", region.0)
        };
        Vec::from_iter(bookmark.0.into_iter().map(text)).join("-")
    }
}

impl TryFrom<String> for Bookmark {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text == Self::START {
            return Ok(Self::default());
        }
        let mark = |text: &str| {
            let [region, letter, page, kept_until] =
                Vec::from_iter(text.splitn(5, '.')).try_into().ok()?;
            let series = match letter {
                "e" => Series::Changes,
                "c" => Series::Clicks,
                _ => return None,
            };
            Some((
                Lane(RegionId(region.parse().ok()?), series),
                Mark { page: page.parse().ok()?, kept_until: kept_until.parse().ok()? },
            ))
        };
        let marks = text.split('-').map(mark);
        marks.collect::<Option<_>>().map(Self).ok_or("it is not a cursor of ours, or start")
    }
}

fn lanes(regions: &[RegionId]) -> Vec<Lane> {
    regions
        .iter()
        .flat_map(|&region| [Lane(region, Series::Changes), Lane(region, Series::Clicks)])
        .collect()
}

impl Instance {
    pub(super) fn all_regions(&self) -> Vec<RegionId> {
        self.regions.membership().regions.into_keys().collect()
    }

    /// After every event so far.
    pub(super) async fn bookmark_now(&self) -> Result<Bookmark, StoreError> {
        self.wait_for_clerk().await?;
        let mut bookmark = Bookmark::default();
        for lane in lanes(&self.all_regions()) {
            bookmark.0.insert(
                lane,
                Mark { page: self.pages_in(lane).await?, kept_until: self.purge_at(lane.1) },
            );
        }
        Ok(bookmark)
    }

    /// Whether it has pages that we never will, as after the store was put back from a backup.
    pub(super) async fn is_past_the_end(&self, bookmark: &Bookmark) -> Result<bool, StoreError> {
        for lane in lanes(&[self.regions.here]) {
            if let Some(last) = bookmark.0.get(&lane).and_then(|mark| mark.page.checked_sub(1))
                && last >= self.pages_in(lane).await?
                && lane.read(&self.db, last, 1).await?.0.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The next events of `regions`, and the bookmark after them. It may move on with no events.
    pub(super) async fn read_on(
        &self,
        mut bookmark: Bookmark,
        regions: &[RegionId],
    ) -> Result<(Vec<Event>, Bookmark), StoreError> {
        let mut events = Vec::new();
        for lane in lanes(regions) {
            let mark = bookmark.0.entry(lane).or_default();
            let (pages, next_run) = lane.read(&self.db, mark.page, PAGES_PER_READ).await?;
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
                    let again = lane.read(&self.db, mark.page, 1).await?.0;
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
