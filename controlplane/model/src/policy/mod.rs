//! Policies: keys, quotas, domains, blocks and webhooks. They are few beside links and every call needs some,
//! so each control plane holds them all in memory.
//!
//! They travel in the log like links, and the higher stamp wins. Those that nodes need become rules.

mod domain;
mod key;
mod salvage;
mod webhook;

use std::sync::Arc;

use atalho_link::{DomainId, Effect, Host, OwnerMark, PublicBase, Rule, Stamp};
pub use domain::ShortDomain;
pub use key::ApiKey;
pub use salvage::{name_in, strictest_policy};
use serde::{Deserialize, Serialize};
pub use webhook::Webhook;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub stamp: Stamp,
    #[serde(rename = "terms")]
    pub kind: PolicyKind,
}

/// None is ever removed, since an older state could then come back. It is lifted instead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PolicyKind {
    Key(Arc<ApiKey>),
    Quota {
        owner: String,
        max_links: Option<u64>,
    },
    Domain(Arc<ShortDomain>),
    PublicHost {
        region: String,
        #[serde(flatten)]
        base: PublicBase,
    },
    HostBlock {
        host: Host,
        blocked: bool,
        reason: Option<String>,
    },
    OwnerBlock {
        owner: String,
        blocked: bool,
        reason: Option<String>,
    },
    /// None once it is removed.
    Webhook {
        id: String,
        webhook: Option<Arc<Webhook>>,
    },
}

/// How the names of each kind begin.
pub const KEY: &str = "key/";
pub const QUOTA: &str = "quota/";
pub const DOMAIN: &str = "domain/";
pub const WEBHOOK: &str = "webhook/";
pub const BLOCK: &str = "block/";

pub fn domain_name(DomainId(id): DomainId) -> String {
    format!("{DOMAIN}{id:08x}")
}

pub fn public_name(region: &str) -> String {
    format!("public/{region}")
}

impl PolicyKind {
    pub fn name(&self) -> String {
        match self {
            Self::Key(key) => format!("{KEY}{}", key.id),
            Self::Quota { owner, .. } => format!("{QUOTA}{owner}"),
            Self::Domain(domain) => domain_name(domain.served.id),
            Self::Webhook { id, .. } => format!("{WEBHOOK}{id}"),
            Self::PublicHost { region, .. } => public_name(region),
            Self::HostBlock { host, .. } => format!("{BLOCK}host/{host}"),
            Self::OwnerBlock { owner, .. } => format!("{BLOCK}owner/{owner}"),
        }
    }
}

impl Policy {
    /// What nodes need of it.
    pub fn rule(&self) -> Option<Rule> {
        let effect = match self.kind.clone() {
            PolicyKind::Key(_) | PolicyKind::Quota { .. } | PolicyKind::Webhook { .. } => {
                return None;
            }
            PolicyKind::Domain(domain) => Effect::Domain(domain.served.clone()),
            PolicyKind::PublicHost { base, .. } => Effect::PublicHost(base),
            PolicyKind::HostBlock { host, blocked, .. } => Effect::Host { host, blocked },
            PolicyKind::OwnerBlock { owner, blocked, .. } => {
                Effect::Owner { mark: OwnerMark::of(&owner)?, blocked }
            }
        };
        Some(Rule { name: self.kind.name(), stamp: self.stamp, effect })
    }
}
