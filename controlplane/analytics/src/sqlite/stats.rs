//! From a query to a report: sharing the buckets out, and naming what was counted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use atalho_link::{Key, Timestamp};
use foldhash::HashMap;
use rusqlite::Connection;

use super::block::{BUCKETS, bucket_of};
use super::dictionary::Dictionary;
use super::filter::{Filter, dictionary_of};
use super::sums::{Counts, Sums};
use super::{Result, catalogue};
use crate::calendar::{QUARTER, Span};
use crate::query::{Dimension, Query, Report, Scope, Totals, keep_highest};

const THREADS_MAX: usize = 4;

type Connect<'a> = &'a (dyn Fn() -> Result<Connection> + Sync);

pub(super) fn stats(
    connect: Connect<'_>,
    query: &Query,
    names: usize,
    top: usize,
) -> Result<Report> {
    let top = if matches!(query.scope, Scope::Link(_)) { 0 } else { top };
    report(sums(connect, query)?, &connect()?, names, top)
}

pub(super) fn clicks_by_link(connect: Connect<'_>, span: &Span) -> Result<Counts> {
    Ok(sums(connect, &Query { scope: Scope::ALL, span: span.clone(), filters: Vec::new() })?.links)
}

/// Several threads take a bucket at a time, each with a connection from `connect`.
fn sums(connect: Connect<'_>, query: &Query) -> Result<Sums> {
    let db = connect()?;
    let filter = Filter::new(&db, query)?;
    let buckets: BTreeSet<u32> = filter
        .links()
        .map_or_else(|| (0..BUCKETS).collect(), |links| links.map(bucket_of).collect());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let helpers = cores.min(THREADS_MAX).min(buckets.len()).saturating_sub(1);
    let buckets = Mutex::new(buckets);
    let add_up = |db: &Connection| -> Result<Sums> {
        let (mut sums, mut filter) = (Sums::default(), filter.clone());
        while let Some(bucket) = buckets.lock().ok().and_then(|mut left| left.pop_first()) {
            sums.add_bucket(db, bucket, &query.span, &mut filter)?;
        }
        Ok(sums)
    };
    std::thread::scope(|scope| -> Result<Sums> {
        // With no thread to be had, this one does it all.
        let spawn =
            |_| std::thread::Builder::new().spawn_scoped(scope, || add_up(&connect()?)).ok();
        let helpers = Vec::from_iter((0..helpers).filter_map(spawn));
        let mut sums = add_up(&db)?;
        for helper in helpers {
            sums.merge(helper.join().map_err(|_| "a thread has panicked")??);
        }
        Ok(sums)
    })
}

fn report(sums: Sums, db: &Connection, names: usize, top: usize) -> Result<Report> {
    let (visitors, coarse_visits) = (sums.visitors, sums.coarse_visits);
    let mut report = Report { visitors, coarse_visits, ..Report::default() };
    for (&day, quarters) in &sums.days {
        let start = |quarter| Timestamp::from_day(day) + QUARTER * quarter;
        let busy = (0..).zip(quarters).filter(|(_, totals)| **totals != Totals::default());
        report.quarters.extend(busy.map(|(quarter, totals)| (start(quarter), *totals)));
    }

    let mut lists = BTreeMap::<_, HashMap<String, u64>>::new();
    for (dictionary, counts) in
        [(Dictionary::Clients, &sums.clients), (Dictionary::Utms, &sums.utms)]
    {
        for (id, count) in counts.iter() {
            let entry = dictionary.origin(db, id)?;
            if dictionary == Dictionary::Clients {
                *report.kinds.entry(entry.client.kind).or_default() += count;
                if !entry.client.kind.is_click() {
                    continue;
                }
                report.scans += if entry.client.scan { count } else { 0 };
            }
            for dimension in Dimension::ALL.into_iter().filter(|&d| dictionary_of(d) == dictionary)
            {
                let list = lists.entry(dimension).or_default();
                *list.entry(entry.value(dimension).into()).or_default() += count;
            }
        }
    }
    for (dimension, counts) in
        [(Dimension::Referrer, &sums.referrers), (Dimension::Target, &sums.targets)]
    {
        let named = counts.highest(names, |id| dictionary_of(dimension).text(db, id))?;
        lists.insert(dimension, named.into_iter().collect());
    }
    for dimension in Dimension::ALL {
        let list = Vec::from_iter(lists.remove(&dimension).unwrap_or_default());
        report.lists.insert(dimension, keep_highest(list, names));
    }
    report.top_links = keep_highest(sums.links.highest(top, |id| current_key(db, id))?, top);
    Ok(report)
}

fn current_key(db: &Connection, id: u32) -> Result<Option<Key>> {
    let stored = catalogue::link(db, id)?;
    Ok(stored.owner.map(|_| stored.link.key.clone()))
}
