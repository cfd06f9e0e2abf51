//! A reader's position among the events. It means the same at every control plane.

use std::collections::BTreeMap;
use std::time::Duration;

use atalho_link::{RegionId, Timestamp};
use serde::{Deserialize, Serialize};

/// Click totals are many and soon outdated, so they have pages of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    /// Every event but click totals.
    Changes,
    /// Click totals.
    Clicks,
}

/// How long events are kept.
#[derive(Clone, Copy)]
pub struct EventRetention {
    /// Those that tell of changes.
    pub changes: Duration,
    /// Those with totals of clicks.
    pub clicks: Duration,
}

impl EventRetention {
    /// The second after which the store may drop what is recorded `now`.
    pub fn purge_at(self, series: Series, now: Timestamp) -> u64 {
        let kept = match series {
            Series::Changes => self.changes,
            Series::Clicks => self.clicks,
        };
        (now + kept).seconds_rounded_up()
    }
}

/// The pages that are numbered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventPartition(pub RegionId, pub Series);

/// As text: for each partition its region, a letter, its next page and a time, with dashes between
/// them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EventCursor(pub BTreeMap<EventPartition, PageOffset>);

impl EventCursor {
    /// The text of the empty cursor, which is before every event.
    pub const START: &str = "start";

    /// Takes over another's place in the partitions of `regions`, where that is further on.
    pub fn catch_up_with(&mut self, other: &Self, regions: &[RegionId]) {
        for (&partition, &offset) in
            other.0.iter().filter(|(partition, _)| regions.contains(&partition.0))
        {
            let ours = self.0.entry(partition).or_default();
            *ours = offset.max(*ours);
        }
    }
}

impl TryFrom<String> for EventCursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text == Self::START {
            return Ok(Self::default());
        }
        let offset = |text: &str| {
            let [region, letter, page, kept_until] =
                Vec::from_iter(text.splitn(5, '.')).try_into().ok()?;
            let series = match letter {
                "e" => Series::Changes,
                "c" => Series::Clicks,
                _ => return None,
            };
            Some((
                EventPartition(RegionId(region.parse().ok()?), series),
                PageOffset { page: page.parse().ok()?, kept_until: kept_until.parse().ok()? },
            ))
        };
        let offsets = text.split('-').map(offset);
        offsets.collect::<Option<_>>().map(Self).ok_or("it is not a cursor of ours, or start")
    }
}

/// A reader's position in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageOffset {
    /// The next page to read.
    pub page: u64,
    /// The second until which the store keeps that page, at least.
    pub kept_until: u64,
}

impl From<EventCursor> for String {
    fn from(cursor: EventCursor) -> Self {
        if cursor.0.is_empty() {
            return EventCursor::START.into();
        }
        let text = |(EventPartition(region, series), PageOffset { page, kept_until })| {
            let letter = if series == Series::Clicks { "c" } else { "e" };
            format!("{}.{letter}.{page}.{kept_until}", region.0)
        };
        Vec::from_iter(cursor.0.into_iter().map(text)).join("-")
    }
}
