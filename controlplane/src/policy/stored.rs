//! Writing a policy. Like a link, it has one row for each region that has stored it.

use std::hash::Hasher;
use std::time::Duration;

use atalho_link::Stamp;
use atalho_model::{Actor, ApiError, Event, Item, Policy, Terms};
use atalho_snapshot::Cursor;
use atalho_store::{Db, Kind, REQUEST_ID, Range, Segment, StoreError, Stored, Table};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::instance::Instance;
use crate::log::Ticket;
use crate::region::State;

const STRIPES: u64 = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct PolicyRow {
    /// The cluster's id and a stripe.
    list: String,
    /// The policy's name, a space, and the region whose row this is.
    name: String,
    request_id: String,
    stamp: Stamp,
    terms: Terms,
}

impl Stored for PolicyRow {
    const TABLE: &'static Table = &Table {
        name: "policies",
        conditional: true,
        partition: "list",
        sort: "name",
        fields: &[(REQUEST_ID, Kind::Text), ("stamp", Kind::Json), ("terms", Kind::Json)],
    };
}

impl PolicyRow {
    pub(super) fn stripes() -> impl Iterator<Item = u64> {
        0..STRIPES
    }

    pub(super) async fn all_in(db: &Db, stripe: u64) -> Result<Vec<Self>, StoreError> {
        db.range(Range::all(list(db, stripe))).await
    }

    pub(super) fn into_policy(self) -> Policy {
        Policy { stamp: self.stamp, terms: self.terms }
    }

    fn region(&self) -> &str {
        self.name.rsplit(' ').next().unwrap_or_default()
    }
}

fn list(db: &Db, stripe: u64) -> String {
    format!("{}/{stripe}", db.cluster)
}

impl Instance {
    /// Returns once `terms` are stored, and hold on every healthy node of the region.
    ///
    /// They are logged before they are stored, so that recovery can finish this. And again after,
    /// for whoever read the table in between.
    pub(crate) async fn enact(
        &self,
        ticket: &Ticket<'_>,
        terms: Terms,
        event: Option<Event>,
    ) -> Result<Policy, ApiError> {
        let held =
            self.policies.get(&terms.name()).map(|held| held.stamp.0 + Duration::from_millis(1));
        let stamp = Stamp(
            ticket.now.max(held.unwrap_or_default()),
            self.process.draw(|random| random.random()),
        );
        let policy = Policy { stamp, terms };
        self.policies.check_room(&policy)?;
        ticket
            .log_ahead([Item::Policy(policy.clone())].into_iter().chain(event.map(Item::Event)))
            .await?;
        self.process.workers.insist("store a policy", || self.keep_policy(&policy)).await;
        self.policies.merge([policy.clone()], &Cursor::default());
        self.publish(&[Item::Policy(policy.clone())]).await;
        Ok(policy)
    }

    /// Makes sure that our own row has `policy` or a later state.
    pub(crate) async fn keep_policy(
        &self,
        Policy { stamp, terms }: &Policy,
    ) -> Result<(), StoreError> {
        let db = &self.db;
        let mut hasher = SipHasher13::new();
        hasher.write(terms.name().as_bytes());
        let mut row = PolicyRow {
            list: list(db, hasher.finish() % STRIPES),
            name: format!("{} {}", terms.name(), self.regions.name),
            request_id: String::new(),
            stamp: *stamp,
            terms: terms.clone(),
        };
        loop {
            let held = db.store.get(PolicyRow::TABLE, &row.list, &row.name).await?;
            let expected = held.as_ref().and_then(|held| held.get(REQUEST_ID)?.as_str());
            // A damaged row is written over.
            let is_current =
                |held| db.damage.decode(held).is_ok_and(|held: PolicyRow| held.stamp >= *stamp);
            row.request_id = db.process.request_id();
            if held.as_ref().is_some_and(is_current) || db.swap(&row, expected).await? {
                return Ok(());
            }
        }
    }

    /// For a block whose own event was lost, so that edges are purged.
    fn event_of_block(&self, terms: &Terms) -> Option<Event> {
        let (kind, subject) = match terms {
            Terms::HostBlock { host, blocked: true, .. } => ("host.blocked", host.to_string()),
            Terms::OwnerBlock { owner, blocked: true, .. } => ("owner.blocked", owner.clone()),
            _ => return None,
        };
        Some(Event::new(&self.process, kind, &Actor::internal("replication"), subject))
    }

    /// Spreads the policies that a lost region stored, and whose log entries never left it.
    pub(crate) async fn adopt_policies(
        &self,
        Segment { index, count }: Segment,
    ) -> Result<(), StoreError> {
        let membership = self.regions.membership();
        let lost = Vec::from_iter(membership.those(|state| state == State::Lost));
        if lost.is_empty() {
            return Ok(());
        }
        for stripe in PolicyRow::stripes().skip(index as usize).step_by(count as usize) {
            let rows = PolicyRow::all_in(&self.db, stripe).await?;
            let ours = rows.iter().filter(|row| row.region() == self.regions.name);
            let ours = std::collections::BTreeMap::from_iter(
                ours.map(|row| (row.terms.name(), row.stamp)),
            );
            for row in rows {
                if lost.iter().any(|&region| membership.name(region) == row.region())
                    && ours.get(&row.terms.name()) < Some(&row.stamp)
                {
                    let policy = row.into_policy();
                    let event = self.event_of_block(&policy.terms).map(Item::Event);
                    self.publish(&Vec::from_iter(
                        [Item::Policy(policy.clone())].into_iter().chain(event),
                    ))
                    .await;
                    self.keep_policy(&policy).await?;
                }
            }
        }
        Ok(())
    }
}
