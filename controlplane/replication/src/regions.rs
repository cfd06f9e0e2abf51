//! The latest state of each region, from the store or from peers, and changing our own.

use std::collections::BTreeMap;
use std::sync::Arc;

use atalho_link::RegionId;
use atalho_snapshot::Cursor;
use atalho_store::{Coalesced, Db, Numeral, Range, Row, StoreError, Watched};

use crate::cluster::Cluster;
use crate::error::JoinError;
use crate::log::Log;
use crate::region::{Membership, Roster, State};

pub struct Regions {
    pub here: RegionId,
    pub name: String,
    pub(crate) db: Db,
    pub(crate) log: Arc<Log>,
    /// Ours is always among them.
    pub rosters: Watched<BTreeMap<RegionId, Arc<Roster>>>,
    reads: Coalesced,
}

impl Regions {
    /// Finds the region called `name`, and reads every roster.
    pub async fn find(db: &Db, cluster: &Cluster, name: &str) -> Result<Self, JoinError> {
        let rosters = db.whole_range::<Roster>(Range::all(db.cluster)).await?;
        let latest = rosters.iter().map(|roster| &roster.membership).max_by_key(|m| m.epoch);
        let membership =
            latest.cloned().unwrap_or_else(|| Membership::founded_by(&cluster.founder));
        let Some(here) = membership.named(name).filter(|&id| !membership.state(id).is_gone())
        else {
            if let Some(state) = membership.named(name).map(|id| membership.state(id).name()) {
                return Err(JoinError::RegionGone { region: name.into(), state });
            }
            let known = membership.those(|state| !state.is_gone()).map(|id| membership.name(id));
            let known = Vec::from_iter(known).join(" or ");
            return Err(JoinError::UnknownRegion { asked: name.into(), known });
        };
        let regions = Self {
            here,
            name: name.into(),
            db: db.clone(),
            log: Arc::new(Log::new(db.clone(), here)),
            rosters: Watched::new(
                [(here, Arc::new(Roster::first(db.cluster, here, membership)))].into(),
            ),
            reads: Coalesced::default(),
        };
        rosters.into_iter().for_each(|roster| regions.learn(roster));
        match (&regions.ours().site, db.store.site()) {
            (Some(theirs), Some(ours)) if *theirs != ours => {
                Err(JoinError::OtherSite { region: name.into(), theirs: theirs.clone(), ours })
            }
            _ => Ok(regions),
        }
    }

    pub fn ours(&self) -> Arc<Roster> {
        self.rosters.with(|rosters| rosters[&self.here].clone())
    }

    pub fn roster(&self, region: RegionId) -> Option<Arc<Roster>> {
        self.rosters.with(|rosters| rosters.get(&region).cloned())
    }

    /// The newest that any region has told of. Ours may not have adopted it yet.
    pub fn membership(&self) -> Membership {
        self.rosters.with(|rosters| {
            let all = rosters.values().map(|roster| &roster.membership);
            all.max_by_key(|m| m.epoch).unwrap_or(&rosters[&self.here].membership).clone()
        })
    }

    /// Whose queues and logs our workers see to: our own and, in the lead, those of regions gone.
    pub fn in_our_care(&self) -> Vec<RegionId> {
        let membership = &self.ours().membership;
        let inherited = membership.those(State::is_gone).filter(|_| membership.lead == self.here);
        [self.here].into_iter().chain(inherited).collect()
    }

    pub(crate) fn learn(&self, roster: Roster) {
        let region = roster.region();
        if self.roster(region).is_some_and(|known| known.revision >= roster.revision) {
            return;
        }
        // The log first, so that whoever sees a roster finds its writers there.
        self.log.learn(&roster);
        self.rosters.change(|rosters| {
            if rosters.get(&region).is_none_or(|known| known.revision < roster.revision) {
                rosters.insert(region, Arc::new(roster));
            }
        });
    }

    pub async fn read_all(&self) -> Result<(), StoreError> {
        let known =
            |row: &Row| self.rosters.with(|all| all.values().any(|known| known.supersedes(row)));
        let rosters = self.db.all_but(&self.db.cluster.to_string(), known).await?;
        rosters.into_iter().for_each(|roster| self.learn(roster));
        Ok(())
    }

    /// Our roster, at least as new as it was when this was called. Callers share reads.
    pub async fn read_ours(&self) -> Result<Arc<Roster>, StoreError> {
        let read = async {
            let partition = self.db.cluster.to_string();
            let sort = Numeral(self.here.0.into()).to_string();
            let known = self.ours();
            if let Some(changed) = self.db.get_unless(&partition, &sort, &known.request_id).await? {
                self.learn(changed);
            }
            Ok(())
        };
        self.reads.run(read).await?;
        Ok(self.ours())
    }

    /// Changes our roster. `change` may run again, also on a roster that it has changed already.
    pub async fn amend<T>(&self, change: impl Fn(&mut Roster) -> T) -> Result<T, StoreError> {
        loop {
            let before = self.ours();
            let mut next = Roster::clone(&before);
            let result = change(&mut next);
            if next == *before || self.replace(&before, next).await? {
                return Ok(result);
            }
        }
    }

    /// Stores `next` if our roster is still `before`, and says whether it was.
    pub(crate) async fn replace(
        &self,
        before: &Roster,
        mut next: Roster,
    ) -> Result<bool, StoreError> {
        let process = &self.db.process;
        next.request_id = process.request_id();
        next.revision = before.revision + 1;
        next.written_at = process.now();
        next.site = self.db.store.site();
        let expected = (before.revision > 0).then_some(&*before.request_id);
        if self.db.swap(&next, expected).await? {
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
        let mut whole = ours.membership.those(State::is_gone).chain([self.here]);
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
