//! What must hold of the end of links' lives, and of the events that tell of it.

use std::collections::BTreeSet;
use std::time::Duration;

use atalho_link::{Timestamp, Version};
use atalho_model::{Event, EventKind, Record};
use atalho_store::Stored;
use serde::Deserialize;

use super::checks::rank;
use super::planes::GRACE;
use super::world::{NAMES, World};
use crate::audit::EventPage;

fn end(record: &Record) -> Option<Timestamp> {
    record.ended_at(Timestamp::MAX)
}

fn times(version: Version) -> (Timestamp, Timestamp, Timestamp) {
    (version.moderated, version.toggled, version.edited)
}

/// Whether a worker could have made `tombstone` of `earlier`.
fn is_made_of(tombstone: &Record, earlier: &Record) -> bool {
    let version = tombstone.link.version;
    earlier.id == tombstone.id
        && times(earlier.link.version.barely_after(version.region)) == times(version)
}

/// An erasure moves the time of moderation, and a worker never does. A block in another region can
/// move it to the same millisecond, so then it is an erasure if no version lies just before it.
pub(super) fn is_erasure<'a>(
    tombstone: &Record,
    hidden: &Record,
    mut all: impl Iterator<Item = &'a Record>,
) -> bool {
    let version = tombstone.link.version;
    version.moderated != hidden.link.version.moderated
        || version.moderated == version.changed_at()
            && !all.any(|earlier| is_made_of(tombstone, earlier))
}

impl World {
    /// A worker's tombstone hides no change that a person made, however the clocks and cuts fall.
    pub(super) fn check_tombstones(&self) {
        let state = self.state.lock();
        let versions = &state.ledger.versions;
        let is_acknowledged = |record: &Record| {
            state.ledger.acknowledged.iter().any(|(told, _)| told.etag() == record.etag())
        };
        for (tombstone, _) in
            versions.values().filter(|(record, _)| record.link.behaviour.tombstone)
        {
            let below = versions.values().map(|(record, _)| record).filter(|record| {
                record.id == tombstone.id
                    && rank(&record.link) < rank(&tombstone.link)
                    && !record.link.behaviour.tombstone
            });
            let Some(hidden) = below.max_by_key(|record| rank(&record.link)) else { continue };
            let all = || versions.values().map(|(record, _)| record);
            // Of two changes at one millisecond either may win, and so may the tombstone of either.
            let is_of_a_rival = all().any(|rival| {
                rival.link.version.region != hidden.link.version.region
                    && times(rival.link.version) == times(hidden.link.version)
                    && is_made_of(tombstone, rival)
                    && end(rival) == end(tombstone)
            });
            // So may a person's block of a tombstone, over a block of the link that it was.
            let is_a_block = tombstone.link.behaviour.blocked
                && all().any(|earlier| {
                    let (ours, theirs) = (tombstone.link.version, earlier.link.version);
                    earlier.id == tombstone.id
                        && earlier.link.behaviour.tombstone
                        && theirs.moderated < ours.moderated
                        && (theirs.toggled, theirs.edited) == (ours.toggled, ours.edited)
                });
            if is_erasure(tombstone, hidden, all())
                || is_a_block
                || is_of_a_rival && !hidden.link.behaviour.blocked
            {
                continue;
            }
            self.count("tombstone by a worker", 1);
            if is_acknowledged(hidden)
                && (end(hidden) != end(tombstone) || hidden.link.behaviour.blocked)
            {
                self.broken(format!("{:?} was tombstoned as {:?}", hidden.link, tombstone.link));
            }
        }
    }

    /// Nobody's live link was replaced by another owner's, and no token went back to its last owner.
    pub(super) fn check_take_overs(&self) {
        let state = self.state.lock();
        let all = || state.ledger.versions.values().map(|(record, _)| record);
        for new in all().filter(|record| record.link.version.generation > 0) {
            let before = || {
                all().filter(|old| {
                    old.link.key == new.link.key
                        && old.link.version.generation + 1 == new.link.version.generation
                })
            };
            let Some(old) = before().max_by_key(|old| rank(&old.link)) else { continue };
            if old.owner == new.owner {
                if !new.chosen {
                    self.broken(format!("{} got the token {} back", new.owner, new.link.key.slug));
                }
                continue;
            }
            self.count("version after another owner's link", 1);
            // Only a region that had not heard of its end could change it after its grace.
            let is_stale =
                before().filter_map(end).any(|end| end + GRACE <= old.link.version.changed_at());
            if old.ended_at(new.created_at + Duration::from_secs(10)).is_none() && !is_stale {
                self.broken(format!("{:?} was alive, and {} took its slug", old.link, new.owner));
            }
        }
    }

    /// No owner got out of a block by creating the slug anew where the block was not known yet.
    pub(super) fn escaped_block(&self) -> Option<String> {
        let latest = self.latest(self.planes().pop()?.machine.region);
        let versions = &self.state.lock().ledger.versions;
        latest.iter().filter(|new| !new.link.behaviour.blocked).find_map(|new| {
            let earlier = versions.values().map(|(old, _)| old).filter(|old| {
                old.link.key == new.link.key
                    && old.link.version.generation < new.link.version.generation
            });
            let last = earlier.max_by_key(|old| old.link.version.moderated)?;
            let stands = last.link.version.moderated > new.link.version.moderated;
            (stands && last.link.behaviour.blocked && last.owner == new.owner)
                .then(|| format!("{:?} got round the block of {:?}", new.link, last.link))
        })
    }

    fn latest(&self, region: usize) -> Vec<Record> {
        let mut latest = self.stored(region);
        latest
            .sort_by_key(|record| (record.link.key.clone(), std::cmp::Reverse(rank(&record.link))));
        latest.dedup_by_key(|record| record.link.key.clone());
        latest
    }

    pub(super) fn events(&self, region: usize) -> Vec<Event> {
        let pages = self.site(region, |site| site.table(EventPage::TABLE));
        pages.iter().flat_map(|page| EventPage::deserialize(page).unwrap().into_events()).collect()
    }

    /// Every acknowledged change has its event, and every link that ended has gone all the way.
    pub(super) fn unfinished_life(&self) -> Option<String> {
        let plane = self.planes().pop()?;
        let region = plane.machine.region;
        let events = self.events(region);
        let ids = BTreeSet::from_iter(events.iter().map(|event| &event.id));
        let latest = self.latest(region);

        let ledger = &self.state.lock().ledger;
        let untold = ledger.acknowledged.iter().find(|(record, _)| {
            let first = ledger
                .versions
                .values()
                .filter(|(other, _)| other.id == record.id)
                .map(|(other, _)| rank(&other.link))
                .min();
            let id =
                if first == Some(rank(&record.link)) { &record.id } else { &record.request_id };
            // A dead writer's change can be logged by a read repair, and then replaced before recovery looks.
            let is_replaced = || latest.iter().all(|last| last.etag() != record.etag());
            let is_excused = self.config.local_faults && *id != record.id && is_replaced();
            !ids.contains(id) && !record.link.behaviour.tombstone && !is_excused
        });
        let is_free = |record: &&Record| {
            end(record).is_some() && plane.core.services.shared.blocks.blocked_by(record).is_none()
        };
        let is_reclaimed = |record: &Record| {
            events.iter().any(|event| {
                event.kind == EventKind::LinkReclaimed && event.link_id.as_ref() == Some(&record.id)
            })
        };
        let stuck = latest.iter().filter(is_free).find(|record| {
            ledger.told.contains(record.link.key.slug.as_str()) && !is_reclaimed(record)
        });
        (untold.map(|(record, at)| {
            format!("no event tells of {:?}, from {}", record.link, NAMES[*at])
        }))
        .or(stuck.map(|record| format!("{:?} was never reclaimed", record.link)))
    }
}
