//! Policies in the store: loading them, following the log, and committing a change.

mod cache;
mod salvage;
mod sign_outs;
mod table;

use std::hash::Hasher;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Rules, Stamp};
use atalho_model::{Actor, ApiError, Event, EventKind, LogItem, Policy, PolicyKind, Position};
use atalho_replication::{
    Log, MemberState, Publisher, ReadError, Regions, Replication, WriteGuard,
};
use atalho_snapshot::Cursor;
use atalho_store::{Db, Process, REQUEST_ID, Segment, StoreError, Stored};
pub(crate) use cache::PolicyCache;
use rand::RngExt;
use salvage::stand_in;
use siphasher::sip::SipHasher13;
pub(crate) use table::PolicyRow;
use table::{STRIPES, list};

/// The log entry of a policy that is younger than this is probably on its way.
const SETTLED_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct PolicyRepo {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    publisher: Arc<Publisher>,
    policies: Arc<PolicyCache>,
}

impl PolicyRepo {
    pub(crate) fn new(replication: &Replication, policies: &Arc<PolicyCache>) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            publisher: replication.publisher.clone(),
            policies: policies.clone(),
        })
    }

    pub(crate) async fn load(&self) -> Result<(), StoreError> {
        let cursor = self.log.in_store();
        let rows = futures_util::future::try_join_all(
            PolicyRow::stripes().map(|stripe| PolicyRow::all_in(&self.db, stripe)),
        );
        let mut loaded =
            Vec::from_iter(rows.await?.into_iter().flatten().map(PolicyRow::into_policy));
        stand_in(&self.db, &mut loaded).await?;
        self.policies.merge(loaded, &cursor);
        Ok(())
    }

    /// Keeps the cache up to date from the log. It returns only after it has had to read the store again.
    pub(crate) async fn follow(&self) -> Result<(), StoreError> {
        loop {
            let changed = self.log.changed();
            let mut cursor = self.policies.contents.with(|contents| contents.cursor.clone());
            match self.log.follow(&cursor, |_| true).await {
                Ok(steps) if steps.is_empty() => changed.await,
                Ok(steps) => {
                    steps.iter().for_each(|step| step.advance_cursor(&mut cursor));
                    let rows = steps.iter().filter_map(|step| step.row());
                    self.policies.sign_outs.note(rows.clone().flat_map(|row| &row.events));
                    self.policies.merge(rows.flat_map(|row| row.policies.clone()), &cursor);
                }
                Err(ReadError::BelowFloor) => return self.load().await,
                Err(ReadError::Store(error)) => return Err(error),
            }
        }
    }

    /// The rules, with at least those of the entries that both `cursor` and our log have.
    pub(crate) async fn rules_covering(&self, cursor: &Cursor) -> Result<Rules, StoreError> {
        self.policies.wait_for(&cursor.intersection(&self.log.head())).await?;
        Ok(self.policies.rules(Rules::clone))
    }

    /// Returns once we have every policy that our region had acknowledged when this was called.
    pub(crate) async fn refresh(&self) -> Result<(), StoreError> {
        let here = self.regions.here;
        let read = async {
            self.regions.read_ours().await?;
            self.log.poll(here).await?;
            self.policies.wait_for(&self.log.head().only(|region| region == here)).await
        };
        self.db.unless_unavailable(self.policies.refreshes.run(read)).await?
    }

    /// Returns once the policy is stored, and holds on every healthy node of the region.
    ///
    /// It is logged before it is stored, so that recovery can finish this. And again after,
    /// for whoever read the table in between.
    pub(crate) async fn commit(
        &self,
        guard: &WriteGuard<'_>,
        kind: PolicyKind,
        event: Option<Event>,
    ) -> Result<Policy, ApiError> {
        let held =
            self.policies.get(&kind.name()).map(|held| held.stamp.0 + Duration::from_millis(1));
        let stamp = Stamp(
            guard.now.max(held.unwrap_or_default()),
            self.process.draw(|random| random.random()),
        );
        let policy = Policy { stamp, kind };
        self.policies.check_capacity(&policy)?;
        guard
            .log_ahead(
                [LogItem::Policy(policy.clone())].into_iter().chain(event.map(LogItem::from)),
            )
            .await?;
        self.process.workers.retry("store a policy", || self.ensure_stored(&policy, None)).await;
        self.policies.merge([policy.clone()], &Cursor::default());
        self.publisher.publish(&[LogItem::Policy(policy.clone())]).await;
        Ok(policy)
    }

    /// Makes sure that our own row has `policy` or a later state. Unless our region logs it, `copy_of`
    /// is the entry that it comes from.
    pub(crate) async fn ensure_stored(
        &self,
        Policy { stamp, kind }: &Policy,
        copy_of: Option<Position>,
    ) -> Result<(), StoreError> {
        let db = &self.db;
        let mut hasher = SipHasher13::new();
        hasher.write(kind.name().as_bytes());
        let mut row = PolicyRow {
            list: list(db, hasher.finish() % STRIPES),
            name: format!("{} {}", kind.name(), self.regions.name),
            request_id: String::new(),
            stamp: *stamp,
            kind: kind.clone(),
            copy_of,
        };
        let rank = row.rank();
        loop {
            let held = db.store.get(PolicyRow::TABLE, &row.list, &row.name).await?;
            let expected = held.as_ref().and_then(|held| held.get(REQUEST_ID)?.as_str());
            // A damaged row is written over.
            let is_current =
                |held| db.damage.decode(held).is_ok_and(|held: PolicyRow| held.rank() >= rank);
            row.request_id = db.process.request_id();
            if held.as_ref().is_some_and(is_current) || db.compare_and_set(&row, expected).await? {
                return Ok(());
            }
        }
    }

    /// For a block whose own event was lost, so that edges are purged.
    fn event_of_block(&self, kind: &PolicyKind) -> Option<Event> {
        let (event_kind, subject) = match kind {
            PolicyKind::HostBlock { host, blocked: true, .. } => {
                (EventKind::HostBlocked, host.to_string())
            }
            PolicyKind::OwnerBlock { owner, blocked: true, .. } => {
                (EventKind::OwnerBlocked, owner.clone())
            }
            _ => return None,
        };
        Some(Event::new(&self.process, event_kind, &Actor::internal("replication"), subject))
    }

    /// Spreads the last policies of a lost region, whose log entries may never have reached us.
    /// All that is left of one can be the row in which a third region kept it, or in which we did.
    pub(crate) async fn adopt(&self, Segment { index, count }: Segment) -> Result<(), StoreError> {
        let state = self.regions.ours();
        let lost = Vec::from_iter(state.membership.ids_where(|state| state == MemberState::Lost));
        if lost.is_empty() {
            return Ok(());
        }
        let may_be_orphan = |row: &PolicyRow| {
            // A stamp far ahead of our clock says nothing of its age.
            let (now, stamped) = (self.process.now(), row.stamp.0);
            let has_settled = now.since(stamped).max(stamped.since(now)) >= SETTLED_AFTER;
            lost.iter().any(|&region| {
                state.membership.name(region) == row.region()
                    || has_settled && state.may_have_missed(region, stamped)
            })
        };
        let in_store = self.log.in_store();
        let is_missing = |Position { writer, sequence }| {
            lost.contains(&writer.region()) && in_store.get(writer) < sequence
        };
        for stripe in PolicyRow::stripes().skip(index as usize).step_by(count as usize) {
            let rows = PolicyRow::all_in(&self.db, stripe).await?;
            let ours = rows.iter().filter(|row| row.region() == self.regions.name);
            let ours =
                std::collections::BTreeMap::from_iter(ours.map(|row| (row.kind.name(), row.stamp)));
            for row in rows {
                let is_orphan = match row.region() == self.regions.name {
                    true => row.copy_of.is_some_and(is_missing),
                    false => ours.get(&row.kind.name()) < Some(&row.stamp) && may_be_orphan(&row),
                };
                if is_orphan {
                    let policy = row.into_policy();
                    let event = self.event_of_block(&policy.kind).map(LogItem::from);
                    self.publisher
                        .publish(&Vec::from_iter(
                            [LogItem::Policy(policy.clone())].into_iter().chain(event),
                        ))
                        .await;
                    self.ensure_stored(&policy, None).await?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use atalho_protocol::v1::Amendment;

    use super::*;

    #[tokio::test]
    async fn a_lost_regions_block_is_adopted_from_the_row_in_which_a_third_region_kept_it() {
        let now = atalho_link::Timestamp::now();
        for stamped in [now - SETTLED_AFTER, now + Duration::from_hours(1)] {
            is_adopted_after_the_loss(Stamp(stamped, 0)).await;
        }
    }

    async fn is_adopted_after_the_loss(stamp: Stamp) {
        let (core, _folder) = crate::fixture::start(Process::real(), |_| {}).await;
        let (repo, regions) = (&core.handles.policy_repo, &core.services.region_service);
        let host = "bad.example".parse().unwrap();
        let kind = PolicyKind::HostBlock { host, blocked: true, reason: None };
        let name = kind.name();
        let row = PolicyRow {
            list: list(&repo.db, 0),
            name: format!("{name} third"),
            request_id: repo.process.request_id(),
            stamp,
            kind,
            copy_of: None,
        };
        assert!(repo.db.compare_and_set(&row, None).await.unwrap());
        let is_adopted = async || {
            repo.adopt(Segment { index: 0, count: 1 }).await.unwrap();
            let ours = format!("{name} here");
            let all = PolicyRow::stripes().map(|stripe| PolicyRow::all_in(&repo.db, stripe));
            let all = futures_util::future::try_join_all(all).await.unwrap();
            all.iter().flatten().any(|row| row.name == ours)
        };

        let add = vec!["gone".into(), "third".into()];
        regions.change(Amendment { add, ..Default::default() }).await.unwrap();
        assert!(!is_adopted().await);
        let lost = repo.regions.update(|state| {
            let gone = state.membership.named("gone").unwrap();
            state.membership.regions.get_mut(&gone).unwrap().state = MemberState::Lost;
        });
        lost.await.unwrap();
        assert!(is_adopted().await);
    }
}
