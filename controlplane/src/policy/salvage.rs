//! What stands in for a policy whose row is damaged. Going on without it would lift a block, bring an
//! older state back, or give a domain's visitors the default domain's links.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::{DomainId, Stamp, Timestamp};
use atalho_store::StoreError;
use serde::Deserialize;

use super::{BLOCK, DOMAIN, Policy, PolicyRow, Terms};
use crate::db::{Db, Stored};
use crate::domains::ShortDomain;

const REASON: &str = "its row in the store is damaged, and may have said so";

/// The policy's name in the sort key of one of its rows.
pub(crate) fn name_in(sort: &str) -> &str {
    sort.rsplit_once(' ').map_or(sort, |(name, _)| name)
}

/// Amends what has just been `loaded` for the rows that were passed over.
pub(super) async fn stand_in(db: &Db, loaded: &mut Vec<Policy>) -> Result<(), StoreError> {
    for bad in db.damage.rows().iter().filter(|bad| bad.table == PolicyRow::TABLE.name) {
        let Some(row) = db.store.get(PolicyRow::TABLE, &bad.partition, &bad.sort).await? else {
            continue;
        };
        let written = row.get("stamp").and_then(|stamp| Stamp::deserialize(stamp).ok());
        // Just below the row's own, so that the true state wins wherever it is still known.
        let stamp =
            Stamp(written.map_or(Timestamp::ZERO, |stamp| stamp.0 - Duration::from_millis(1)), 0);
        let name = name_in(&bad.sort);
        loaded.retain(|policy| policy.stamp > stamp || policy.terms.name() != name);
        loaded.extend(strictest(name).map(|terms| Policy { stamp, terms }));
    }
    Ok(())
}

/// None where it is strictest to have no such policy.
fn strictest(name: &str) -> Option<Terms> {
    let reason = Some(REASON.into());
    if let Some(id) = name.strip_prefix(DOMAIN) {
        return Some(Terms::Domain(Arc::new(ShortDomain::unreadable(DomainId(
            u32::from_str_radix(id, 16).ok()?,
        )))));
    }
    match name.strip_prefix(BLOCK)?.split_once('/')? {
        ("host", host) => {
            Some(Terms::HostBlock { host: host.parse().ok()?, blocked: true, reason })
        }
        (_, owner) => Some(Terms::OwnerBlock { owner: owner.into(), blocked: true, reason }),
    }
}

impl Terms {
    /// What an admin does to replace it, if it is a stand-in.
    pub(crate) fn remedy(&self) -> Option<&'static str> {
        match self {
            Self::Domain(domain) if domain.served.unreadable => Some(
                "that is a domain: add it again with `atalho domain add`, which keeps its links",
            ),
            Self::HostBlock { reason, .. } | Self::OwnerBlock { reason, .. }
                if reason.as_deref() == Some(REASON) =>
            {
                Some(
                    "that is a block, which holds until you give it or lift it again with `atalho block`",
                )
            }
            _ => None,
        }
    }
}
