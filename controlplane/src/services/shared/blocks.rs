//! Whether a block of a host or an owner stops a link, a target or a caller.

use std::sync::Arc;

use atalho_link::{Link, OwnerMark, State, StoppedBy, Timestamp};
use atalho_model::{ApiError, Code, Record, field_of};

use crate::handles::Handles;
use crate::repo::policies::PolicyCache;

pub(crate) struct BlockList {
    policies: Arc<PolicyCache>,
}

impl BlockList {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self { policies: handles.policies.clone() })
    }

    pub(crate) fn check_not_blocked(&self, owner: &str) -> Result<(), ApiError> {
        match self.policies.rules(|rules| rules.stop(OwnerMark::of(owner), b"", None).is_some()) {
            true => Err(Code::OwnerBlocked.because(format_args!("the owner {owner:?} is blocked"))),
            false => Ok(()),
        }
    }

    pub(crate) fn blocked_host_of(&self, url: &[u8]) -> Option<String> {
        let host = self.policies.rules(|rules| rules.blocked_hosts().covering(url))?;
        Some(String::from_utf8_lossy(host).into())
    }

    /// For one of the targets of `link`.
    pub(crate) fn check_target(&self, link: &Link, target: &str) -> Result<(), ApiError> {
        self.check_url(field_of(link, target), target)
    }

    /// For any address to which a node would send visitors.
    pub(crate) fn check_url(&self, field: &str, url: &str) -> Result<(), ApiError> {
        let Some(host) = self.blocked_host_of(url.as_bytes()) else { return Ok(()) };
        Err(Code::TargetBlocked.because(format_args!("{field}: links to {host} are blocked")))
    }

    pub(crate) fn blocked_by(&self, Record { link, .. }: &Record) -> Option<&'static str> {
        let (target, options) = (link.target.as_str().as_bytes(), Some(link.options.clauses()));
        match self.policies.rules(|rules| rules.stop(link.behaviour.owner, target, options)) {
            _ if link.behaviour.blocked => Some("link"),
            Some(StoppedBy::Owner) => Some("owner"),
            Some(StoppedBy::Host) => Some("host"),
            None => None,
        }
    }

    pub(crate) fn state(&self, record: &Record, now: Timestamp) -> State {
        self.blocked_by(record).map_or(record.link.state(now), |_| State::Blocked)
    }
}
