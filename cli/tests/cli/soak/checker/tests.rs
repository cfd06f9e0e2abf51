//! Histories of one link, `/a`, with times in seconds.

use std::ops::Range;

use super::Breach::*;
use super::*;

const EU: usize = 0;
const US: usize = 1;
const NODE: Endpoint = Endpoint::Node(EU, 0);

fn seconds(range: Range<u64>) -> Range<Time> {
    Time::from_secs(range.start)..Time::from_secs(range.end)
}

fn to(target: &str) -> Reply {
    Reply::Target(target.into())
}

fn edit(target: &str) -> Change {
    Change::Edit(target.into())
}

struct History(Ledger);

impl History {
    /// The link is created in eu, leading to `first`, and every node has a lease all along.
    fn new() -> Self {
        let mut ledger = Ledger::default();
        for leases in ledger.leases.as_flattened_mut() {
            leases.extend((0..200).map(|second| seconds(second..second)));
        }
        Self(ledger).acknowledged(EU, 0..1, Change::Create("first".into()))
    }

    fn acknowledged(mut self, region: usize, during: Range<u64>, change: Change) -> Self {
        let write = Write { change, region, during: seconds(during), is_acknowledged: true };
        self.0.add_write("a", write);
        self
    }

    fn unknown(mut self, during: Range<u64>, change: Change) -> Self {
        let write = Write { change, region: EU, during: seconds(during), is_acknowledged: false };
        self.0.add_write("a", write);
        self
    }

    fn outage(mut self, during: Range<u64>, store: Option<usize>) -> Self {
        self.0.outages.push(Outage { during: seconds(during), store });
        self
    }

    fn without_lease(mut self, during: Range<u64>) -> Self {
        self.0.leases[EU][0].retain(|asked| !seconds(during.clone()).contains(&asked.start));
        self
    }

    fn visited(mut self, times: usize, place: Endpoint, at: u64, reply: Reply) -> Self {
        let visit =
            || Visit { place, slug: "a".into(), during: seconds(at..at), reply: reply.clone() };
        self.0.visits.extend(std::iter::repeat_with(visit).take(times));
        self
    }

    fn breaches(&self) -> Vec<Breach> {
        Checker::new(&self.0).check_visits().1.iter().map(|finding| finding.0).collect()
    }

    /// What one visit would be found to be.
    fn verdict(&mut self, place: Endpoint, at: u64, reply: Reply) -> Option<Breach> {
        self.0.visits = vec![Visit { place, slug: "a".into(), during: seconds(at..at), reply }];
        self.breaches().into_iter().find(|&breach| breach != Unavailable)
    }

    /// The second from which a reply is a breach.
    fn deadline(&mut self, place: Endpoint, reply: Reply) -> Option<(u64, Breach)> {
        (0..200).find_map(|at| Some((at, self.verdict(place, at, reply.clone())?)))
    }

    fn end(&self, replies: [Reply; 2]) -> Option<Breach> {
        let replies = Vec::from_iter([NODE, Endpoint::Api(US)].into_iter().zip(replies));
        Checker::new(&self.0).check_end("a", &replies).map(|finding| finding.0)
    }
}

#[test]
fn a_link_is_lost_from_when_it_is_due_at_each_place() {
    let places =
        [Endpoint::Api(EU), NODE, Endpoint::Api(US), Endpoint::Node(US, 2), Endpoint::Edge(US)];
    let deadlines = places.map(|place| History::new().deadline(place, Reply::Missing));
    assert_eq!(deadlines, [1, 1, 11, 11, 21].map(|at| Some((at, Lost))));
    assert_eq!(History::new().end([to("first"), Reply::Missing]), Some(Lost));
}

#[test]
fn an_answer_that_nobody_had_asked_for_is_wrong_even_without_a_lease() {
    let mut history = History::new().acknowledged(EU, 20..21, edit("second")).without_lease(0..200);
    for reply in [to("other"), to("second"), Reply::Gone, Reply::Unexpected("500".into())] {
        assert_eq!(history.verdict(NODE, 19, reply), Some(Wrong));
    }
    assert_eq!(history.verdict(NODE, 20, to("second")), None);
    assert_eq!(history.verdict(NODE, 20, Reply::Unavailable), None);
}

#[test]
fn an_old_target_is_stale_on_a_node_with_a_lease_at_once_and_at_the_edge_after_the_purge() {
    let edited = || History::new().acknowledged(EU, 20..21, edit("second"));
    let deadlines = |mut history: History| {
        [NODE, Endpoint::Node(EU, 1), Endpoint::Edge(EU), Endpoint::Api(US)].map(|place| {
            history.deadline(place, to("first")).filter(|(_, b)| *b == Stale).unwrap().0
        })
    };
    assert_eq!(deadlines(edited()), [21, 21, 31, 31]);
    assert_eq!(deadlines(edited().without_lease(15..50)), [50, 21, 60, 31]);
    assert_eq!(deadlines(edited().outage(25..45, None)), [21, 21, 31, 51]);
    assert_eq!(deadlines(edited().outage(25..45, Some(EU))), [21, 21, 51, 51]);
    let overlapping = edited().outage(30..60, Some(US)).outage(10..40, None).outage(90..99, None);
    assert_eq!(deadlines(overlapping), [21, 21, 31, 70]);
    assert_eq!(edited().end([to("first"), to("first")]), Some(Stale));
}

#[test]
fn either_of_two_concurrent_edits_may_win_but_the_same_one_everywhere() {
    let history = History::new()
        .acknowledged(EU, 10..11, edit("early"))
        .acknowledged(EU, 20..22, edit("ours"))
        .acknowledged(US, 21..23, edit("theirs"));
    assert_eq!(history.end([to("ours"), to("ours")]), None);
    assert_eq!(history.end([to("theirs"), to("theirs")]), None);
    assert_eq!(history.end([to("ours"), to("theirs")]), Some(Diverged));
    assert_eq!(history.end([to("early"), to("early")]), Some(Stale));
    assert_eq!(history.end([Reply::Unavailable, Reply::Unavailable]), Some(Diverged));
}

#[test]
fn a_delete_beats_a_later_edit() {
    let history = History::new().acknowledged(EU, 20..21, Change::Delete).acknowledged(
        US,
        25..26,
        edit("late"),
    );
    assert_eq!(history.end([Reply::Gone, Reply::Gone]), None);
    assert_eq!(history.end([to("late"), to("late")]), Some(Stale));
}

#[test]
fn an_unknown_write_may_land_late_or_never_but_once_seen_it_stays() {
    let unsure = || History::new().unknown(20..21, edit("maybe"));
    assert_eq!(unsure().deadline(NODE, to("first")), None);
    assert_eq!(unsure().end([to("first"), to("first")]), None);
    let seen = unsure().visited(1, NODE, 30, to("maybe"));
    assert_eq!(seen.end([to("first"), to("first")]), Some(Stale));

    let then_edited = |during| unsure().acknowledged(EU, during, edit("sure"));
    assert_eq!(then_edited(40..41).end([to("maybe"), to("maybe")]), None);
    assert_eq!(then_edited(60..61).end([to("maybe"), to("maybe")]), Some(Stale));
}

#[test]
fn a_slug_goes_to_one_create() {
    let rival = || Change::Create("rival".into());
    assert!(History::new().acknowledged(US, 0..1, rival()).breaches().contains(&GivenTwice));
    assert_eq!(History::new().unknown(0..1, rival()).verdict(NODE, 5, to("rival")), Some(Wrong));
}

#[test]
fn one_visit_in_ten_thousand_may_fail_and_a_404_from_a_lagging_node_is_a_failure() {
    let (edge, lagging) = (Endpoint::Edge(EU), || History::new().without_lease(0..200));
    let served = |times| lagging().visited(times, edge, 5, to("first"));
    assert_eq!(served(9_999).breaches(), [Unavailable], "too few to tell");
    for failure in [Reply::Unavailable, Reply::Missing] {
        assert_eq!(served(9_999).visited(1, edge, 5, failure.clone()).breaches(), []);
        assert_eq!(served(19_997).visited(2, edge, 5, failure).breaches(), [Unavailable]);
    }
    assert_eq!(served(10_000).visited(9, Endpoint::Edge(US), 5, Reply::Missing).breaches(), []);
}
