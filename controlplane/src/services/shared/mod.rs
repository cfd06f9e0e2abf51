//! What many services need: admission, look-ups and checks. None of it answers a call by itself.

mod blocks;
mod calls;
mod domains;
mod engine_calls;
mod finder;
mod loops;
mod policy_updates;
mod presenter;
mod rates;
mod slugs;
mod tenant_limits;
mod writes;

use std::sync::Arc;

pub(crate) use blocks::BlockList;
pub(crate) use calls::Calls;
pub(crate) use domains::{DEFAULT, DomainResolver, as_input, no_domain};
pub(crate) use engine_calls::{ENGINE_DEADLINE, Outage};
pub(crate) use finder::{LinkFinder, READS_MAX, in_parts};
pub(crate) use loops::{LoopCheck, NoLoop};
pub(crate) use policy_updates::PolicyUpdates;
pub(crate) use presenter::Presenter;
pub(crate) use rates::Rates;
pub(crate) use slugs::{SlugCheck, taken};
pub(crate) use tenant_limits::TenantLimits;
pub(crate) use writes::{WRITE_DEADLINE, Writes};

use crate::handles::Handles;

/// One of each, from which a constructor takes those that it needs.
pub(crate) struct Shared {
    pub(crate) calls: Arc<Calls>,
    pub(crate) tenant_limits: Arc<TenantLimits>,
    pub(crate) key_rates: Arc<Rates<String>>,
    pub(crate) writes: Arc<Writes>,
    pub(crate) resolver: Arc<DomainResolver>,
    pub(crate) blocks: Arc<BlockList>,
    pub(crate) presenter: Arc<Presenter>,
    pub(crate) finder: Arc<LinkFinder>,
    pub(crate) loops: Arc<LoopCheck>,
    pub(crate) slugs: Arc<SlugCheck>,
    pub(crate) policy_updates: Arc<PolicyUpdates>,
}

impl Shared {
    pub(crate) fn new(handles: &Handles) -> Self {
        let tenant_limits = Arc::default();
        let key_rates = Arc::default();
        let blocks = BlockList::new(handles);
        let calls = Calls::new(handles, &blocks);
        let writes = Writes::new(handles, &tenant_limits, &key_rates);
        let resolver = DomainResolver::new(handles);
        let presenter = Presenter::new(handles, &resolver, &blocks);
        let finder = LinkFinder::new(handles, &tenant_limits, &resolver);
        let loops = LoopCheck::new(handles, &tenant_limits, &resolver);
        let slugs = SlugCheck::new(handles, &resolver, &blocks);
        let policy_updates = PolicyUpdates::new(handles, &writes, &loops);
        Self {
            calls,
            tenant_limits,
            key_rates,
            writes,
            resolver,
            blocks,
            presenter,
            finder,
            loops,
            slugs,
            policy_updates,
        }
    }
}
