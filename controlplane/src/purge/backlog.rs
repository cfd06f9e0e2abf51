//! The purges that one edge is owed, and the pace at which it takes them. No I/O.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use atalho_outbound::Limits;
use atalho_snapshot::{Cursor, Tag};
use tokio::time::Instant;

/// With more waiting than can be sent in this time, one purge of everything does better.
const DRAINS_WITHIN: Duration = Duration::from_secs(5 * 60);
const TAGS_MAX: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Takedown,
    Edit,
}

#[derive(Clone, Copy)]
struct Purge {
    tag: Tag,
    /// The reading of the log that asked for it.
    reading: u64,
    times_done: usize,
}

/// When a purge is due, and a number of its own.
type DueKey = (Instant, u64);

pub(crate) struct Backlog {
    limits: Limits,
    everything: Tag,
    /// By urgency.
    waiting: [BTreeMap<DueKey, Purge>; 2],
    /// Those that have not been sent once. Another change to the same needs no purge of its own.
    unsent: HashSet<(usize, Tag)>,
    /// Of each reading with purges left, the cursor before it and their count.
    readings: BTreeMap<u64, (Cursor, usize)>,
    numbers: u64,
    /// When the requests so far will have been paid for.
    paid_at: Instant,
}

/// The purges of one request.
pub(crate) struct PurgeRequest(Vec<(usize, DueKey, Tag)>);

impl PurgeRequest {
    pub(crate) fn tags(&self) -> Vec<Tag> {
        let tags = std::collections::BTreeSet::from_iter(self.0.iter().map(|&(.., tag)| tag));
        tags.into_iter().collect()
    }
}

impl Backlog {
    pub(crate) fn new(limits: Limits, everything: Tag) -> Self {
        Self {
            limits,
            everything,
            waiting: Default::default(),
            unsent: HashSet::new(),
            readings: BTreeMap::new(),
            numbers: 0,
            paid_at: Instant::now(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.iter().map(BTreeMap::len).sum()
    }

    /// The cursor up to which all is done, unless that is all that has been read.
    pub(crate) fn done(&self) -> Option<&Cursor> {
        self.readings.values().next().map(|(before, _)| before)
    }

    /// Adds what the log asks for after `before`. Says whether that was too much.
    pub(crate) fn add(&mut self, before: &Cursor, tags: Vec<(Urgency, Tag)>) -> bool {
        let reading = self.number();
        for (urgency, tag) in tags {
            self.add_one(reading, before, urgency as usize, tag);
        }
        let overflows = self.len() > self.capacity();
        if overflows && let Some((reading, (before, _))) = self.readings.pop_first() {
            self.waiting = Default::default();
            self.unsent = HashSet::new();
            self.readings = BTreeMap::new();
            self.add_one(reading, &before, Urgency::Takedown as usize, self.everything);
        }
        overflows
    }

    /// When the next request may go.
    pub(crate) fn ready_at(&self) -> Option<Instant> {
        let due =
            self.waiting.iter().filter_map(|waiting| Some(waiting.first_key_value()?.0.0)).min()?;
        Some(self.paid_at.checked_sub(self.limits.burst).map_or(due, |allowed| allowed.max(due)))
    }

    /// The next request, takedowns first, if it may go. It is charged for whether it works or not.
    pub(crate) fn next(&mut self) -> Option<PurgeRequest> {
        let now = Instant::now();
        self.ready_at().filter(|&at| at <= now)?;
        let due = self.waiting.iter().enumerate().flat_map(|(class, waiting)| {
            waiting.range(..=(now, u64::MAX)).map(move |(&key, purge)| (class, key, purge.tag))
        });
        let request = PurgeRequest(due.take(self.limits.batch).collect());
        self.paid_at = self.paid_at.max(now) + self.cost(request.0.len());
        Some(request)
    }

    /// Nothing may have been added since the request was taken.
    pub(crate) fn succeeded(&mut self, PurgeRequest(purges): PurgeRequest) {
        for (class, key, tag) in purges {
            let Some(purge) = self.waiting[class].remove(&key) else { continue };
            if purge.times_done == 0 {
                self.unsent.remove(&(class, tag));
            }
            if let Some(&pause) = self.limits.repeats.get(purge.times_done) {
                self.waiting[class].insert(
                    (Instant::now() + pause, key.1),
                    Purge { times_done: purge.times_done + 1, ..purge },
                );
            } else if let Some((_, left)) = self.readings.get_mut(&purge.reading) {
                *left -= 1;
                if *left == 0 {
                    self.readings.remove(&purge.reading);
                }
            }
        }
    }

    pub(crate) fn hold_for(&mut self, pause: Duration) {
        self.paid_at = self.paid_at.max(Instant::now() + pause + self.limits.burst);
    }

    fn add_one(&mut self, reading: u64, before: &Cursor, class: usize, tag: Tag) {
        if self.unsent.insert((class, tag)) {
            let key = (Instant::now(), self.number());
            self.waiting[class].insert(key, Purge { tag, reading, times_done: 0 });
            self.readings.entry(reading).or_insert_with(|| (before.clone(), 0)).1 += 1;
        }
    }

    fn capacity(&self) -> usize {
        let batches = DRAINS_WITHIN.as_micros() / self.cost(self.limits.batch).as_micros().max(1);
        usize::try_from(batches)
            .map_or(usize::MAX, |batches| batches.max(1))
            .saturating_mul(self.limits.batch)
            .min(TAGS_MAX as usize)
    }

    fn cost(&self, tags: usize) -> Duration {
        self.limits.per_request + self.limits.per_tag * tags.try_into().unwrap_or(TAGS_MAX)
    }

    fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;
    use atalho_link::DomainId;
    use atalho_snapshot::{Identity, Tagger, WriterId};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const LIMITS: Limits = Limits {
        batch: 2,
        per_request: SECOND,
        per_tag: Duration::ZERO,
        burst: SECOND,
        repeats: &[Duration::from_secs(10)],
        is_regional: false,
    };

    fn tag(number: u32) -> Tag {
        Tagger::from(Identity::default()).domain(DomainId(number))
    }

    fn at(sequence: u64) -> Cursor {
        [(WriterId(1), sequence)].into_iter().collect()
    }

    /// The second at which each request goes, its tags, and how far all was done before it.
    async fn drain(backlog: &mut Backlog) -> Vec<(u64, Vec<u32>, u64)> {
        let (start, mut requests) = (Instant::now(), Vec::new());
        while let Some(ready_at) = backlog.ready_at() {
            tokio::time::sleep_until(ready_at).await;
            let request = backlog.next().unwrap();
            let numbers = (0..10).filter(|&number| request.tags().contains(&tag(number))).collect();
            requests.push((
                start.elapsed().as_secs(),
                numbers,
                backlog.done().unwrap().get(WriterId(1)),
            ));
            backlog.succeeded(request);
        }
        assert_eq!((backlog.len(), backlog.done()), (0, None));
        requests
    }

    #[tokio::test(start_paused = true)]
    async fn takedowns_go_first_at_the_edges_pace_and_each_purge_goes_twice() {
        let mut backlog = Backlog::new(LIMITS, tag(0));
        backlog.add(&at(1), [1, 2, 1].map(|number| (Urgency::Edit, tag(number))).into());
        backlog.add(&at(2), [3, 4, 2].map(|number| (Urgency::Edit, tag(number))).into());
        backlog.add(&at(3), vec![(Urgency::Takedown, tag(5))]);
        let expected = [
            (0, vec![1, 5], 1),
            (0, vec![2, 3], 1),
            (1, vec![4], 1),
            (10, vec![1, 5], 1),
            (10, vec![2, 3], 1),
            (11, vec![4], 2),
        ];
        assert_eq!(drain(&mut backlog).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn more_than_could_be_sent_in_time_becomes_one_purge_of_everything() {
        let mut backlog = Backlog::new(LIMITS, tag(0));
        let edits = |numbers: std::ops::Range<u32>| {
            numbers.map(|number| (Urgency::Edit, tag(number))).collect()
        };
        let overflows_past = |backlog: &mut Backlog, tags: usize| {
            let next = u32::try_from(tags).unwrap() + 1;
            !backlog.add(&at(1), edits(1..next)) && backlog.add(&at(2), edits(next..next + 1))
        };
        let [most, seconds] = limit("Tags waiting to be purged at an edge").values();
        let mut fast = Backlog::new(Limits { batch: most, ..LIMITS }, tag(0));
        assert!(overflows_past(&mut fast, most));
        assert!(overflows_past(&mut backlog, seconds * LIMITS.batch));
        backlog.hold_for(7 * SECOND);
        assert_eq!(drain(&mut backlog).await, [(7, vec![0], 1), (17, vec![0], 1)]);
    }
}
