//! The loop that adds rollups up, by their ids. Stats of a year run it a hundred million times.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use atalho_link::Timestamp;
use foldhash::HashSet;
use rusqlite::Connection;

use super::Result;
use super::block::{self, BUCKETS, Block, days_of};
use super::filter::{Filter, slot};
use crate::calendar::{QUARTER_MILLIS, Span};
use crate::query::Totals;
use crate::visit::Visitors;

/// Counts by id.
#[derive(Default)]
pub(super) struct Counts(Vec<u64>);

#[derive(Default)]
pub(super) struct Sums {
    /// Of all visits. The other four are of clicks.
    pub(super) clients: Counts,
    pub(super) links: Counts,
    pub(super) targets: Counts,
    pub(super) referrers: Counts,
    pub(super) utms: Counts,
    /// For each day, by the quarter hour.
    pub(super) days: BTreeMap<u32, Vec<Totals>>,
    pub(super) visitors: u64,
    pub(super) coarse_visits: u64,
}

/// What is held while one bucket is read. It is small enough for the CPU's cache, as the counts of
/// all links and targets are not.
#[derive(Default)]
struct Bucket {
    /// By the link's place in the bucket: its last target, and its clicks since it has had that.
    runs: Vec<(u32, u64)>,
    /// The visitors of one day. A hash holds for one link, and so is in no other bucket.
    seen: HashSet<u64>,
}

impl Sums {
    pub(super) fn add_bucket(
        &mut self,
        db: &Connection,
        number: u32,
        span: &Span,
        filter: &mut Filter,
    ) -> Result<()> {
        let (mut bucket, mut day) = (Bucket::default(), 0);
        block::scan(db, number, days_of(span), |block| {
            if std::mem::replace(&mut day, block.day) != block.day {
                bucket.seen.clear();
            }
            self.add_block(db, &block, span, filter, &mut bucket)
        })?;
        for (place, (target, count)) in (0..).zip(bucket.runs).filter(|(_, (_, count))| *count > 0)
        {
            self.links.add(place * BUCKETS + number, count);
            self.targets.add(target, count);
        }
        Ok(())
    }

    fn add_block(
        &mut self,
        db: &Connection,
        block: &Block<'_>,
        span: &Span,
        filter: &mut Filter,
        bucket: &mut Bucket,
    ) -> Result<()> {
        let quarter = |time: Timestamp| {
            time.millis()
                .saturating_sub(Timestamp::from_day(block.day).millis())
                .div_ceil(QUARTER_MILLIS)
        };
        let wanted = quarter(span.start)..quarter(span.end);
        let quarters = self.days.entry(block.day).or_default();
        for row in block.rows() {
            if !filter.has_link(row.ids.link) {
                continue;
            }
            let (ids, count) = (row.ids, u64::from(row.count));
            let client = filter.client(db, ids.client)?;
            self.coarse_visits += u64::from(client.is_coarse) * count;
            if !wanted.contains(&row.quarter.into()) || !filter.matches(db, ids, client)? {
                continue;
            }
            self.clients.add(ids.client, count);
            let totals = slot(quarters, row.quarter.into());
            if !client.is_click {
                totals.add(client.kind, count);
                continue;
            }
            totals.clicks += count;
            let (target, clicks) = slot(&mut bucket.runs, ids.link / BUCKETS);
            if *target != ids.target && *clicks > 0 {
                self.links.add(ids.link, *clicks);
                self.targets.add(*target, std::mem::take(clicks));
            }
            (*target, *clicks) = (ids.target, *clicks + count);
            self.referrers.add(ids.referrer, count);
            self.utms.add(ids.utm, count);
            self.visitors += match row.visitors {
                Visitors::Hashed(hash) => u64::from(bucket.seen.insert(hash)),
                Visitors::Counted(count) => count.into(),
            };
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, other: Self) {
        let Self { clients, links, targets, referrers, utms, days, visitors, coarse_visits } =
            other;
        self.clients.merge(&clients);
        self.links.merge(&links);
        self.targets.merge(&targets);
        self.referrers.merge(&referrers);
        self.utms.merge(&utms);
        for (day, quarters) in days {
            let ours = self.days.entry(day).or_default();
            (0..).zip(quarters).for_each(|(quarter, totals)| *slot(ours, quarter) += totals);
        }
        self.visitors += visitors;
        self.coarse_visits += coarse_visits;
    }
}

impl Counts {
    #[inline]
    pub(super) fn add(&mut self, id: u32, count: u64) {
        *slot(&mut self.0, id) += count;
    }

    pub(super) fn of(&self, id: u32) -> u64 {
        self.0.get(id as usize).copied().unwrap_or(0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).zip(self.0.iter().copied()).filter(|&(_, count)| count > 0)
    }

    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(id, count)| self.add(id, count));
    }

    /// The highest `most` of those that have a name.
    pub(super) fn highest<T>(
        &self,
        most: usize,
        name: impl Fn(u32) -> Result<Option<T>>,
    ) -> Result<Vec<(T, u64)>> {
        let mut left = BinaryHeap::from_iter(self.iter().map(|(id, count)| (count, Reverse(id))));
        let mut named = Vec::new();
        while named.len() < most
            && let Some((count, Reverse(id))) = left.pop()
        {
            named.extend(name(id)?.map(|name| (name, count)));
        }
        Ok(named)
    }
}
