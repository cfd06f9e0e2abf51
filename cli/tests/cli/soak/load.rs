//! The clients. Each keeps a steady pace, and writes all that it is told into the ledger.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::checker::{Checker, Finding};
use super::cluster::Addresses;
use super::ledger::{Change, Endpoint, Reply, Time, Visit, Write};
use super::{NODES, PLANES, REGIONS, Run, visitor};
use crate::harness::target;

/// One writer for each control plane, so 10 writes a second in all.
const WRITE_EVERY: Duration = Duration::from_millis(400);
/// At each edge, so 320 visits a second in all.
const VISITORS: usize = 8;
const VISIT_EVERY: Duration = Duration::from_millis(50);
const INSPECT_EVERY: Duration = Duration::from_millis(100);
/// The first links get a share of the edits, so that both regions often change one at once.
const CONTESTED_LINKS: usize = 8;
/// The links of a region's last writes get a share of its visits.
const RECENT_WRITES: usize = 200;
/// After the last write. The promise is 30 s, and a sweep takes some too.
const AGREE_WITHIN: Duration = Duration::from_secs(60);

pub(super) struct Load<'a> {
    run: &'a Run,
    addresses: [Addresses; REGIONS.len()],
    targets: AtomicUsize,
}

impl<'a> Load<'a> {
    pub(super) fn new(run: &'a Run, addresses: [Addresses; REGIONS.len()]) -> Self {
        Self { run, addresses, targets: AtomicUsize::new(0) }
    }

    pub(super) fn start<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        for region in 0..REGIONS.len() {
            (0..PLANES).for_each(|n| drop(scope.spawn(move || self.keep_writing(region, n))));
            (0..NODES).for_each(|n| drop(scope.spawn(move || self.keep_inspecting(region, n))));
            (0..VISITORS).for_each(|n| drop(scope.spawn(move || self.keep_visiting(region, n))));
        }
    }

    /// Asks every place for every link until they all agree, and returns what is amiss after that.
    pub(super) fn sweep(&self, checker: &Checker) -> Vec<Finding> {
        let places = Vec::from_iter((0..REGIONS.len()).flat_map(|region| {
            let nodes = (0..NODES).map(move |node| Endpoint::Node(region, node));
            nodes.chain([Endpoint::Api(region), Endpoint::Edge(region)])
        }));
        let deadline = Instant::now() + AGREE_WITHIN;
        let settle = |(index, slug): (usize, &String)| loop {
            let is_last_try = Instant::now() > deadline;
            let replies =
                places.iter().map(|&place| (place, self.ask(place, index % PLANES, slug)));
            match checker.check_end(slug, &Vec::from_iter(replies)) {
                Some(_) if !is_last_try => thread::sleep(INSPECT_EVERY),
                finding => return finding,
            }
        };
        thread::scope(|scope| {
            let share =
                |first| checker.ledger.writes.keys().enumerate().skip(first).step_by(VISITORS);
            let sweepers =
                Vec::from_iter((0..VISITORS).map(|first| {
                    scope.spawn(move || Vec::from_iter(share(first).filter_map(settle)))
                }));
            sweepers.into_iter().flat_map(|sweeper| sweeper.join().unwrap()).collect()
        })
    }

    fn keep_writing(&self, region: usize, plane: usize) {
        let mut random = self.run.random(("writer", region, plane));
        for tick in self.run.ticks(WRITE_EVERY) {
            let target = target(self.targets.fetch_add(1, Relaxed));
            let (slug, change) = match (random.random_range(0..100), self.any_link(&mut random)) {
                // Every writer is at the same tick, so some of them race for this slug.
                (0..20, _) => (Some(format!("n{tick}")), Change::Create(target)),
                (20..55, _) | (_, None) => (None, Change::Create(target)),
                (55..65, _) => (self.contested_link(&mut random), Change::Edit(target)),
                (65..97, slug) => (slug, Change::Edit(target)),
                (_, slug) => (slug, Change::Delete),
            };
            self.write(region, plane, slug, change);
            if let Some(slug) = self.link_to_visit(region, &mut random) {
                self.note(Endpoint::Api(region), plane, slug);
            }
        }
    }

    fn write(&self, region: usize, plane: usize, slug: Option<String>, change: Change) {
        let path = format!("/v1/links/{}", slug.as_deref().unwrap_or_default());
        let (line, body) = match &change {
            Change::Create(url) => {
                ("POST /v1/links".into(), json!({"url": url, "slug": slug}).to_string())
            }
            Change::Edit(url) => (format!("PATCH {path}"), json!({"url": url}).to_string()),
            Change::Delete => (format!("DELETE {path}"), String::new()),
        };
        let sent = self.run.now();
        let answer = self.addresses[region].apis[plane].try_raw(&line, &[], &body);
        let mut write =
            Write { change, region, during: sent..self.run.now(), is_acknowledged: false };
        let refusal = match answer {
            Ok(answer) if answer.status < 300 => {
                write.is_acknowledged = true;
                let slug = slug.as_deref().or(answer.json["slug"].as_str()).unwrap();
                return self.run.ledger().add_write(slug, write);
            }
            Ok(answer) if answer.refusal() == "409 slug_taken" && slug.is_some() => return,
            Ok(answer) if answer.status == 404 => Reply::Missing,
            Ok(answer) if answer.status != 503 => Reply::Unexpected(answer.text),
            // A call that got no connection was never made.
            Err(ureq::Error::Io(error))
                if error.kind() == std::io::ErrorKind::ConnectionRefused =>
            {
                return;
            }
            _ => match slug {
                Some(slug) => return self.run.ledger().add_write(&slug, write),
                // Nobody can visit a token that nobody was told.
                None => return self.run.ledger().unknown += 1,
            },
        };
        let (place, slug) = (Endpoint::Api(region), slug.unwrap_or_default());
        self.run.ledger().visits.push(Visit { place, slug, during: write.during, reply: refusal });
    }

    /// Asks a node whether it has a lease, and then for the link that its region changed last.
    fn keep_inspecting(&self, region: usize, node: usize) {
        let mut random = self.run.random(("inspector", region, node));
        for _ in self.run.ticks(INSPECT_EVERY) {
            let latest = self.run.ledger().acknowledged[region].last().cloned();
            let asked = self.run.now();
            if visitor::has_lease(self.addresses[region].nodes[node].ops) {
                let answered: Time = self.run.now();
                self.run.ledger().leases[region][node].push(asked..answered);
            }
            for slug in latest.into_iter().chain(self.any_link(&mut random)) {
                self.note(Endpoint::Node(region, node), 0, slug);
            }
        }
    }

    fn keep_visiting(&self, region: usize, visitor: usize) {
        let mut random = self.run.random(("visitor", region, visitor));
        for _ in self.run.ticks(VISIT_EVERY) {
            if let Some(slug) = self.link_to_visit(region, &mut random) {
                self.note(Endpoint::Edge(region), 0, slug);
            }
        }
    }

    fn note(&self, place: Endpoint, plane: usize, slug: String) {
        let sent = self.run.now();
        let reply = self.ask(place, plane, &slug);
        let during = sent..self.run.now();
        self.run.ledger().visits.push(Visit { place, slug, during, reply });
    }

    /// `plane` is the one to ask if the place is an API.
    fn ask(&self, place: Endpoint, plane: usize, slug: &str) -> Reply {
        let addresses = &self.addresses[place.region()];
        match place {
            Endpoint::Api(_) => visitor::read(&addresses.apis[plane], slug),
            Endpoint::Node(_, node) => visitor::visit(addresses.nodes[node].listen, slug),
            Endpoint::Edge(_) => visitor::visit(addresses.edge, slug),
        }
    }

    fn any_link(&self, random: &mut StdRng) -> Option<String> {
        self.run.ledger().created.choose(random).cloned()
    }

    fn contested_link(&self, random: &mut StdRng) -> Option<String> {
        self.run.ledger().created.chunks(CONTESTED_LINKS).next()?.choose(random).cloned()
    }

    fn link_to_visit(&self, region: usize, random: &mut StdRng) -> Option<String> {
        if random.random_ratio(3, 4) {
            return self.any_link(random);
        }
        self.run.ledger().acknowledged[region]
            .rchunks(RECENT_WRITES)
            .next()?
            .choose(random)
            .cloned()
    }
}
