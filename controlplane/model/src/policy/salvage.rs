//! What stands in for a policy whose row is damaged. Going on without it would lift a block, bring an
//! older state back, or give a domain's visitors the default domain's links.

use std::sync::Arc;

use atalho_link::DomainId;

use super::domain::ShortDomain;
use super::{BLOCK, DOMAIN, PolicyKind};

const REASON: &str = "its row in the store is damaged, and may have said so";

/// The policy's name in the sort key of one of its rows.
pub fn name_in(sort: &str) -> &str {
    sort.rsplit_once(' ').map_or(sort, |(name, _)| name)
}

/// None where it is strictest to have no such policy.
pub fn strictest_policy(name: &str) -> Option<PolicyKind> {
    let reason = Some(REASON.into());
    if let Some(id) = name.strip_prefix(DOMAIN) {
        return Some(PolicyKind::Domain(Arc::new(ShortDomain::unreadable(DomainId(
            u32::from_str_radix(id, 16).ok()?,
        )))));
    }
    match name.strip_prefix(BLOCK)?.split_once('/')? {
        ("host", host) => {
            Some(PolicyKind::HostBlock { host: host.parse().ok()?, blocked: true, reason })
        }
        (_, owner) => Some(PolicyKind::OwnerBlock { owner: owner.into(), blocked: true, reason }),
    }
}

impl PolicyKind {
    /// What an admin does to replace it, if it is a stand-in.
    pub fn remedy(&self) -> Option<&'static str> {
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
