//! The promises, checked against everything that was stored and everything that was acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Key, Link, Rule};
use atalho_model::Record;
use atalho_protocol::v1;
use atalho_replication::{RegionState, Slots};
use atalho_store::{Row, Stored};
use serde::Deserialize;

use super::clients::Call;
use super::lives::is_erasure;
use super::network::DELAY_MILLIS;
use super::node::Replica;
use super::planes::Plane;
use super::twin;
use super::world::{NAMES, World};

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) writes: u64,
    /// Every version of a link that was ever stored, by its ETag, and where it was first.
    pub(super) versions: BTreeMap<String, (Record, usize)>,
    /// Those of them that a caller was told of, and by which region.
    pub(super) acknowledged: Vec<(Record, usize)>,
    pub(super) rules: Vec<(Rule, usize)>,
    pub(super) told: BTreeSet<String>,
    /// The link that each idempotency key gave.
    once: BTreeMap<String, String>,
    slots: [Slots; 3],
}

/// The merge rule, written out again so that a fault in the real one shows.
pub(super) fn rank(link: &Link) -> impl Ord + use<> {
    let v = link.version;
    (v.generation, v.moderated, v.toggled, v.edited, v.region)
}

fn has(held: Option<&Link>, link: &Link) -> bool {
    held.is_some_and(|held| rank(held) >= rank(link))
}

fn winners(records: impl IntoIterator<Item = Record>) -> BTreeMap<Key, Link> {
    let mut links = Vec::from_iter(records.into_iter().map(|record| record.link));
    links.sort_by_key(rank);
    links.into_iter().map(|link| (link.key.clone(), link)).collect()
}

impl World {
    pub(super) fn stored(&self, region: usize) -> Vec<Record> {
        let rows = self.site(region, |site| site.table(Record::TABLE));
        rows.iter().map(|row| Record::deserialize(row).unwrap()).collect()
    }

    /// A key is never given to two links, and a slot is never held by two regions.
    pub(super) fn check_write(&self, region: usize, table: &str, row: &Row) {
        let state = &mut *self.state.lock();
        let counts = [0, 1, 2].map(|other| !state.is_lost(other));
        let ledger = &mut state.ledger;
        if row.iter().any(|(_, value)| value.to_string().contains(twin::TARGET)) {
            self.broken(format!("{table} of {} has a write of the twin", NAMES[region]));
        }
        if table == RegionState::TABLE.name {
            let slots = Slots::deserialize(&row["slots"]).unwrap();
            if std::mem::replace(&mut ledger.slots[region], slots) != slots {
                self.note("move of slots", format_args!("{} has {}", NAMES[region], slots.len()));
            }
            let overlaps = |other: usize| {
                other != region && !ledger.slots[other].intersection(slots).is_empty()
            };
            if counts[region] && (0..NAMES.len()).any(|other| counts[other] && overlaps(other)) {
                self.broken(format!("{} holds slots that another region holds", NAMES[region]));
            }
        } else if table == Record::TABLE.name {
            let record = Record::deserialize(row).unwrap();
            let (key, version) = (&record.link.key, record.link.version);
            self.say(format_args!(
                "{} stores {} {} {version:?}",
                NAMES[region],
                key.slug,
                record.etag()
            ));
            let rivals = |(other, _): &&(Record, usize)| {
                other.link.key == *key
                    && other.link.version.generation == version.generation
                    && other.id != record.id
            };
            // What a lost region gave out and never told of may be given out again.
            let excused =
                ledger.versions.values().any(|(other, at)| other.link.key == *key && !counts[*at]);
            if !excused && ledger.versions.values().any(|other| rivals(&other)) {
                self.broken(format!("{} was given to two links", key.slug));
            }
            if record.link.behaviour.tombstone && !ledger.versions.contains_key(&record.etag()) {
                let earlier = ledger.versions.values().map(|(other, _)| other).filter(|other| {
                    other.id == record.id && rank(&other.link) < rank(&record.link)
                });
                if let Some(hidden) = earlier
                    .max_by_key(|other| rank(&other.link))
                    .filter(|hidden| !hidden.link.behaviour.tombstone)
                    && !is_erasure(
                        &record,
                        hidden,
                        ledger.versions.values().map(|(other, _)| other),
                    )
                {
                    self.check_time_of_tombstone(&record, hidden);
                }
            }
            ledger.versions.entry(record.etag()).or_insert((record, region));
        }
    }

    /// A link works on every healthy node of the region when its write returns, and elsewhere soon.
    pub(super) fn acknowledged(self: &Arc<Self>, plane: &Plane, call: &Call, link: &v1::Link) {
        self.count("acknowledged", 1);
        let (mut state, region) = (self.state.lock(), plane.machine.region);
        let ledger = &mut state.ledger;
        if let Call::Create { idempotency_key: Some(key), .. } = call
            && *ledger.once.entry(key.clone()).or_insert(link.id.clone()) != link.id
        {
            self.broken(format!("{call:?} gave two links"));
        }
        let Some((record, _)) = ledger.versions.get(&link.etag).cloned() else {
            // A repeat whose link has been replaced since is answered with a made-up deleted one.
            if link.state != "deleted" && link.blocked_by.as_deref() != Some("host") {
                self.broken(format!("{call:?} was acknowledged, and never stored"));
            }
            return;
        };
        ledger.told.insert(link.slug.clone());
        ledger.acknowledged.push((record.clone(), region));
        drop(state);
        let link = record.link;
        self.expect_on_nodes(plane, format!("{link:?}"), move |replica| {
            has(replica.links.get(&link.key), &link)
        });
    }

    /// `holds` now of every healthy node in the region of `plane`, and soon of the others.
    pub(super) fn expect_on_nodes(
        self: &Arc<Self>,
        plane: &Plane,
        what: String,
        holds: impl Fn(&Replica) -> bool + Clone + Send + 'static,
    ) {
        let (state, region) = (self.state.lock(), plane.machine.region);
        let pushes_arrive = !self.config.local_faults && !self.config.peers_are_cut;
        let all_watch = |p: &Arc<Plane>| {
            p.machine.region == region
                || p.replication().peers.is_connected(plane.replication().writer.id())
        };
        let pushes_arrive = pushes_arrive && state.planes.iter().all(all_watch);
        for node in state.nodes.iter().filter(|node| node.replica.lock().is_healthy()).cloned() {
            let (world, here) = (self.clone(), node.region == region);
            let (what, holds) = (what.clone(), holds.clone());
            let check = move || {
                let replica = node.replica.lock();
                if replica.is_healthy()
                    && (here || world.state.lock().gone.is_none())
                    && !holds(&replica)
                {
                    world.broken(format!(
                        "healthy node {} lacks {what}, from {}",
                        node.id, NAMES[region]
                    ));
                }
            };
            if here {
                check();
            } else if pushes_arrive {
                let bound = Duration::from_millis(DELAY_MILLIS as u64 + 50);
                tokio::spawn(async move {
                    tokio::time::sleep(bound).await;
                    check();
                });
            }
        }
    }

    /// Nothing acknowledged is lost, and every region and node has the same links. A token that
    /// nobody was told of counts only once the store has been `reconciled`.
    pub(super) fn disagreement(&self, reconciled: bool) -> Option<String> {
        let regions = Vec::from_iter((0..NAMES.len()).filter(|&r| !self.state.lock().is_gone(r)));
        let stores = Vec::from_iter(regions.iter().map(|&region| winners(self.stored(region))));
        let (state, truth) = (self.state.lock(), &stores[0]);
        let ledger = &state.ledger;
        let mut kept = ledger.acknowledged.iter().filter(|&&(_, region)| !state.is_lost(region));
        if let Some((lost, _)) =
            kept.find(|(record, _)| !has(truth.get(&record.link.key), &record.link))
        {
            return Some(format!("{:?} was acknowledged, and is lost", lost.link));
        }
        let matters = |key: &&Key| {
            let slug = key.slug.as_str();
            // Nobody recovers the intents of a lost region.
            let orphan =
                |(record, at): &(Record, usize)| record.link.key == **key && state.is_lost(*at);
            reconciled
                || ((slug.len() < 7 || ledger.told.contains(slug))
                    && !ledger.versions.values().any(orphan))
        };
        let differs = |links: &BTreeMap<Key, Link>| {
            let key = truth
                .keys()
                .chain(links.keys())
                .filter(matters)
                .find(|&key| links.get(key) != truth.get(key))?;
            Some(format!(
                "has {:?}, and {} has {:?}",
                links.get(key),
                NAMES[regions[0]],
                truth.get(key)
            ))
        };
        let mut nodes = state.nodes.iter().filter(|node| regions.contains(&node.region));
        let of_stores = || {
            stores
                .iter()
                .zip(&regions)
                .find_map(|(links, &r)| Some(format!("{} {}", NAMES[r], differs(links)?)))
        };
        let of_nodes = nodes.find_map(|node| {
            let replica = node.replica.lock();
            let fault = differs(&replica.links)
                .or((!replica.is_healthy()).then(|| "has no lease".into()))?;
            Some(format!("node {} {fault}", node.id))
        });
        let held: usize = regions.iter().map(|&region| ledger.slots[region].len()).sum();
        of_nodes
            .or_else(of_stores)
            .or((held != 256).then(|| format!("only {held} slots have a home")))
    }

    /// Logs and cursors shrink back: no region lists a writer that has stopped.
    pub(super) fn stale_writers(&self) -> Option<String> {
        self.planes().iter().find_map(|plane| {
            let (log, here) = (&plane.replication().log, plane.replication().regions.here);
            let listed = log.registries()[&here].writers.len();
            let running = self.planes_in(plane.machine.region).len();
            let named = log.head().only(|region| region == here).iter().count();
            (listed > running || named > running + 1).then(|| {
                format!("{running} writers run, {listed} are listed, and {named} are in the cursor")
            })
        })
    }
}
