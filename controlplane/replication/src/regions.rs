//! The latest state of each region, from the store or from peers, and changing our own.

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_link::RegionId;
use atalho_snapshot::Cursor;
use atalho_store::{Coalesced, Db, HexKey, Range, Row, StoreError, Watched};

use crate::cluster::Cluster;
use crate::error::JoinError;
use crate::log::Log;
use crate::region::{MemberState, Membership, RegionState};

/// What this control plane knows of every region, its own included.
pub struct Regions {
    /// Our region.
    pub here: RegionId,
    /// Its name.
    pub name: String,
    pub(crate) db: Db,
    pub(crate) log: Arc<Log>,
    /// Ours is always among them.
    pub region_states: Watched<BTreeMap<RegionId, Arc<RegionState>>>,
    reads: Coalesced,
}

impl Regions {
    /// Finds the region called `name`, and reads every region's state.
    pub async fn find(db: &Db, cluster: &Cluster, name: &str) -> Result<Self, JoinError> {
        let region_states = db.whole_range::<RegionState>(Range::all(db.cluster)).await?;
        let latest = region_states
            .iter()
            .map(|region_state| &region_state.membership)
            .max_by_key(|m| m.epoch);
        let membership =
            latest.cloned().unwrap_or_else(|| Membership::founded_by(&cluster.founder));
        let Some(here) = membership.named(name).filter(|&id| !membership.state(id).is_gone())
        else {
            if let Some(state) = membership.named(name).map(|id| membership.state(id).name()) {
                return Err(JoinError::RegionGone { region: name.into(), state });
            }
            let known =
                membership.ids_where(|state| !state.is_gone()).map(|id| membership.name(id));
            let known = Vec::from_iter(known).join(" or ");
            return Err(JoinError::UnknownRegion { asked: name.into(), known });
        };
        let regions = Self {
            here,
            name: name.into(),
            db: db.clone(),
            log: Arc::new(Log::new(db.clone(), here)),
            region_states: Watched::new(
                [(here, Arc::new(RegionState::first(db.cluster, here, membership)))].into(),
            ),
            reads: Coalesced::default(),
        };
        db.store.set_region_role(regions.ours().role());
        region_states.into_iter().for_each(|region_state| regions.learn(region_state));
        match (&regions.ours().site, db.store.site()) {
            (Some(theirs), Some(ours)) if *theirs != ours => {
                Err(JoinError::OtherSite { region: name.into(), theirs: theirs.clone(), ours })
            }
            _ => Ok(regions),
        }
    }

    /// Our region's state as we last saw it. [`Self::read_ours`] asks the store.
    pub fn ours(&self) -> Arc<RegionState> {
        self.region_states.with(|region_states| region_states[&self.here].clone())
    }

    /// The newest that we have seen. None if we have seen none of that region.
    pub fn region_state(&self, region: RegionId) -> Option<Arc<RegionState>> {
        self.region_states.with(|region_states| region_states.get(&region).cloned())
    }

    /// The newest that any region has told of. Ours may not have adopted it yet.
    pub fn membership(&self) -> Membership {
        self.region_states.with(|region_states| {
            let all = region_states.values().map(|region_state| &region_state.membership);
            all.max_by_key(|m| m.epoch).unwrap_or(&region_states[&self.here].membership).clone()
        })
    }

    /// Whose queues and logs our workers see to: our own and, in the primary region, those of
    /// regions gone.
    pub fn owned(&self) -> Vec<RegionId> {
        let membership = &self.ours().membership;
        let inherited =
            membership.ids_where(MemberState::is_gone).filter(|_| membership.primary == self.here);
        [self.here].into_iter().chain(inherited).collect()
    }

    pub(crate) fn learn(&self, region_state: RegionState) {
        let region = region_state.region();
        if self.region_state(region).is_some_and(|known| known.revision >= region_state.revision) {
            return;
        }
        // The log first, so that whoever sees a region's state finds its writers there.
        self.log.learn(&region_state);
        self.region_states.change(|region_states| {
            if region_states.get(&region).is_none_or(|known| known.revision < region_state.revision)
            {
                if region == self.here {
                    self.db.store.set_region_role(region_state.role());
                }
                region_states.insert(region, Arc::new(region_state));
            }
        });
    }

    /// Reads every region's state from the store, and takes those that are newer.
    pub async fn read_all(&self) -> Result<(), StoreError> {
        let known = |row: &Row| {
            self.region_states.with(|all| all.values().any(|known| known.supersedes(row)))
        };
        let region_states = self.db.all_but(&self.db.cluster.to_string(), known).await?;
        region_states.into_iter().for_each(|region_state| self.learn(region_state));
        Ok(())
    }

    /// Our region's state, at least as new as it was when this was called. Callers share reads.
    pub async fn read_ours(&self) -> Result<Arc<RegionState>, StoreError> {
        let read = async {
            let partition = self.db.cluster.to_string();
            let sort = HexKey(self.here.0.into()).to_string();
            let known = self.ours();
            if let Some(changed) = self.db.get_unless(&partition, &sort, &known.request_id).await? {
                self.learn(changed);
            }
            Ok(())
        };
        self.reads.run(read).await?;
        Ok(self.ours())
    }

    /// Changes our region's state. `change` may run again, also on a state that it has changed
    /// already.
    pub async fn update<T>(&self, change: impl Fn(&mut RegionState) -> T) -> Result<T, StoreError> {
        loop {
            let before = self.ours();
            let mut next = RegionState::clone(&before);
            let result = change(&mut next);
            if next == *before || self.replace(&before, next).await? {
                return Ok(result);
            }
        }
    }

    /// Stores `next` if our region's state is still `before`, and says whether it was.
    pub(crate) async fn replace(
        &self,
        before: &RegionState,
        mut next: RegionState,
    ) -> Result<bool, StoreError> {
        let process = &self.db.process;
        next.request_id = process.request_id();
        next.revision = before.revision + 1;
        next.written_at = process.now();
        next.site = self.db.store.site();
        let expected = (before.revision > 0).then_some(&*before.request_id);
        if self.db.compare_and_set(&next, expected).await? {
            self.learn(next);
            return Ok(true);
        } else if self.read_ours().await?.revision == before.revision {
            let cause = "the store has gone back to an older state; restart the control plane";
            return Err(StoreError::Unavailable(cause.into()));
        }
        Ok(false)
    }

    /// Whether `cursor` has deltas that will never be in our log: the store was put back from a
    /// backup, or they were the last of a region that is lost.
    pub async fn is_behind_for_good(&self, cursor: &Cursor) -> Result<bool, StoreError> {
        if self.log.was_restored_since(cursor) {
            return Ok(true);
        }
        let ours = self.ours();
        let mut whole = ours.membership.ids_where(MemberState::is_gone).chain([self.here]);
        let Some(region) = whole.find(|&region| self.log.lacks(cursor, region)) else {
            return Ok(false);
        };
        self.read_all().await?;
        let rest = Vec::from_iter([region].into_iter().chain(whole));
        for &region in &rest {
            self.log.poll(region).await?;
        }
        Ok(rest.into_iter().any(|region| self.log.lacks(cursor, region)))
    }
}
