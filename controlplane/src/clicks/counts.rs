//! The visits of some stretch of time, divided three ways.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use atalho_link::OTHER;
use atalho_protocol::v1::Visit;
use serde::{Deserialize, Serialize};

/// For one hour, or one day that is rolled up. With these, a day's row stays under 150 KB.
const REFERRERS_MAX: usize = 50;
/// Of those, how many are the latest referrers, so that a slow stream can get in.
const NEWCOMERS: usize = 10;
const COUNTRIES_MAX: usize = 100;
pub(crate) const CLICKS: [Visit; 4] = [Visit::Desktop, Visit::Mobile, Visit::Tablet, Visit::Other];
pub(crate) const BOTS: [Visit; 2] = [Visit::Bot, Visit::Preview];
pub(crate) const REFUSALS: [Visit; 4] =
    [Visit::Expired, Visit::Paused, Visit::Deleted, Visit::Blocked];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) visits: Breakdown,
    /// Of clicks alone, less those that have none.
    #[serde(default, skip_serializing_if = "Breakdown::is_empty")]
    pub(crate) countries: Breakdown,
    #[serde(default, skip_serializing_if = "Breakdown::is_empty")]
    pub(crate) referrers: Breakdown,
}

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) {
        self.visits.add_all(&other.visits);
        self.countries.add_all(&other.countries);
        self.referrers.add_all(&other.referrers);
    }

    pub(super) fn trim(&mut self) {
        self.countries.trim_into_other(COUNTRIES_MAX);
        self.referrers.trim_into_other(REFERRERS_MAX);
    }

    /// Trims the referrers, and spares the highest of those that have just been `added`.
    pub(super) fn make_room_for(&mut self, added: &Self) {
        let other = self.referrers.0.remove(OTHER).unwrap_or(0);
        let mut all = std::mem::take(&mut self.referrers).highest_first();
        if let Some(lowest) = all.get_mut(REFERRERS_MAX - NEWCOMERS..) {
            lowest.sort_by_key(|(name, _)| added.referrers.get(name) == 0);
        }
        for (rank, (name, count)) in all.iter().enumerate() {
            self.referrers.add(if rank < REFERRERS_MAX { name } else { OTHER }, *count);
        }
        self.referrers.add(OTHER, other);
    }

    pub(crate) fn of(&self, kinds: &[Visit]) -> u64 {
        kinds.iter().map(|kind| self.visits.get(kind.name())).fold(0, u64::saturating_add)
    }
}

/// Counts by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Breakdown(BTreeMap<String, u64>);

impl Breakdown {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().copied().fold(0, u64::saturating_add)
    }

    pub(crate) fn add(&mut self, name: &str, count: u64) {
        if let Some(held) = self.0.get_mut(name) {
            *held = held.saturating_add(count);
        } else if count > 0 && !name.is_empty() {
            self.0.insert(name.into(), count);
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, &count)| self.add(name, count));
    }

    /// For counts that are totals, and so replace what is held.
    pub(super) fn raise_all(&mut self, other: &Self) {
        for (name, total) in &other.0 {
            self.add(name, total.saturating_sub(self.get(name)));
        }
    }

    pub(crate) fn highest_first(self) -> Vec<(String, u64)> {
        let mut all = Vec::from_iter(self.0);
        all.sort_by_key(|&(_, count)| Reverse(count));
        all
    }

    /// Keeps the highest, and returns the sum of the rest.
    pub(crate) fn trim(&mut self, kept: usize) -> u64 {
        if self.0.len() <= kept {
            return 0;
        }
        let total = self.total();
        let mut all = std::mem::take(self).highest_first();
        all.truncate(kept);
        self.0 = all.into_iter().collect();
        total - self.total()
    }

    pub(crate) fn trim_into_other(&mut self, kept: usize) {
        let other = self.0.remove(OTHER).unwrap_or(0).saturating_add(self.trim(kept));
        self.add(OTHER, other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_stream_gets_into_a_full_hour() {
        let (mut hour, mut click) = (Counts::default(), Counts::default());
        (0..60).for_each(|number| hour.referrers.add(&format!("r{number}"), 2));
        click.referrers.add("slow", 1);
        for _ in 0..100 {
            hour.add(&click);
            hour.make_room_for(&click);
        }
        assert_eq!(
            (hour.referrers.get("slow"), hour.referrers.total(), hour.referrers.0.len()),
            (100, 220, 51)
        );
    }

    #[test]
    fn trimming_keeps_the_highest_and_the_total() {
        let mut breakdown = Breakdown::default();
        [("a", 1), ("b", 5), (OTHER, 9), ("c", 2), ("d", 3), ("", 7)]
            .iter()
            .for_each(|&(name, count)| breakdown.add(name, count));
        breakdown.trim_into_other(2);
        assert_eq!(
            breakdown.highest_first(),
            [(OTHER.into(), 12), ("b".into(), 5), ("d".into(), 3)]
        );
    }
}
