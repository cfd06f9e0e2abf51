//! The job that maintains a region's state: it follows the membership, publishes checkpoints, and
//! takes over slots.
//!
//! A slot moves in two steps. Its old home drops it on adopting the new membership, and says in a
//! later checkpoint that no write from before is left. Its new home takes it once it has such a
//! checkpoint from every region, and all that those cover is in its own store.

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_link::RegionId;
use atalho_snapshot::Cursor;
use atalho_store::StoreError;
use parking_lot::Mutex;

use crate::local_peers::LocalPeers;
use crate::log::Log;
use crate::region::{Checkpoint, MemberState, Membership, RegionState};
use crate::regions::Regions;
use crate::start::Replication;

/// Each region's checkpoint that we are reading towards. A newer one would keep running away.
type Awaited = BTreeMap<RegionId, Checkpoint>;

/// Maintains our region's state. Only its leader may run it.
pub struct Checkpointer {
    regions: Arc<Regions>,
    log: Arc<Log>,
    local_peers: Arc<LocalPeers>,
    awaited: Mutex<Awaited>,
}

impl Checkpointer {
    /// It does nothing until it is run.
    pub fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self {
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            local_peers: replication.local_peers.clone(),
            awaited: Mutex::default(),
        })
    }

    /// `stored` is how far the logs of the other regions are in our store.
    pub async fn publish(&self, stored: Cursor) -> Result<(), StoreError> {
        let Self { regions, log, local_peers, awaited } = self;
        let before = regions.ours();
        let mut membership = regions.membership();
        // The order matters: our region's state, then the watermarks of its writers, then their
        // logs.
        let watermark = local_peers.watermark_of(&log.open_writers(regions.here));
        log.poll(regions.here).await?;

        let mut next = RegionState::clone(&before);
        next.stored = before.stored.union(&stored);
        next.registries.extend(log.registries().into_iter().filter(|&(of, _)| of != regions.here));
        if let Some(watermark) = watermark {
            let cursor = log.head().only(|region| region == regions.here).union(&next.stored);
            next.checkpoint = Checkpoint { watermark, cursor };
        }
        update_heard(regions, &mut next, &mut awaited.lock());
        if membership.primary == regions.here {
            advance_members(regions, &mut membership, &next);
        }
        next.adopt(&membership);
        if next.heard_from_all().is_none_or(|watermark| watermark.epoch >= next.membership.epoch) {
            next.slots = next.membership.slots_of(regions.here);
        }
        // If a writer has come or gone meanwhile, the next round does it all again.
        if next != *before && regions.replace(&before, next).await? {
            log_changes(&before, &regions.ours());
        }
        Ok(())
    }
}

fn update_heard(regions: &Regions, ours: &mut RegionState, awaited: &mut Awaited) {
    let others = Vec::from_iter(ours.membership.ids_where(|state| !state.is_gone()));
    for region_state in
        others.into_iter().filter(|&r| r != regions.here).filter_map(|r| regions.region_state(r))
    {
        let region = region_state.region();
        let older = awaited.remove(&region);
        for checkpoint in older.iter().chain([&region_state.checkpoint]) {
            if !ours.stored.covers(&checkpoint.cursor.only(|of| of != regions.here)) {
                awaited.insert(region, checkpoint.clone());
                break;
            }
            let heard = ours.heard.entry(region).or_default();
            heard.at = heard.at.max(checkpoint.watermark.at);
            heard.epoch = heard.epoch.max(checkpoint.watermark.epoch);
        }
    }
}

/// Lets in the regions that have started, and lets go of those whose last writes everyone has.
fn advance_members(regions: &Regions, membership: &mut Membership, ours: &RegionState) {
    for (region, member) in membership.regions.clone() {
        let has_heard = |other: RegionId| {
            let theirs =
                || regions.region_state(other).map(|region_state| region_state.heard(region));
            let watermark = if other == regions.here { Some(ours.heard(region)) } else { theirs() };
            watermark.is_some_and(|watermark| watermark.epoch >= member.since)
        };
        match member.state {
            _ if membership.primary != regions.here => return,
            MemberState::Joining if regions.region_state(region).is_some() => {
                membership.set(region, MemberState::Active);
            }
            MemberState::Leaving
                if membership.ids_where(|state| state == MemberState::Active).all(has_heard) =>
            {
                membership.set(region, MemberState::Removed);
            }
            _ => {}
        }
    }
}

fn log_changes(before: &RegionState, after: &RegionState) {
    let is_gone =
        |region_state: &RegionState| region_state.membership.state(region_state.region()).is_gone();
    if is_gone(after) {
        if !is_gone(before) {
            tracing::warn!("this region has left the cluster: stop its control planes and nodes");
        }
        return;
    }
    for (&region, member) in &after.membership.regions {
        if before.membership.state(region) != member.state {
            tracing::info!("region {} is now {}", member.name, member.state.name());
        }
    }
    if before.slots != after.slots {
        tracing::info!("this region now holds {} slots", after.slots.len());
    }
}
