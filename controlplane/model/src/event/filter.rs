//! Which events a webhook or a stream wants.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::error::ApiError;

/// Begins the type of every CloudEvent.
pub const TYPE_PREFIX: &str = "atalho.";
const TYPES: &str = "link.created link.edited link.transferred link.deleted link.restored link.blocked \
    link.unblocked link.erased link.expiring link.expired link.grace_ended link.reclaimed link.clicked \
    host.blocked host.unblocked owner.blocked owner.unblocked owner.edited key.created key.revoked \
    domain.created domain.edited domain.removed pool.filled region.added region.removed region.lost \
    webhook.created webhook.disabled webhook.enabled webhook.removed import.started import.undone \
    session.granted session.ended row.removed";

/// The events that a reader wants. With no types, it wants any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventFilter {
    pub types: Vec<String>,
    pub owner: Option<String>,
}

impl EventFilter {
    pub fn new(types: &[String], owner: Option<String>) -> Result<Self, ApiError> {
        let known = |name: &String| {
            let name = name.trim().trim_start_matches(TYPE_PREFIX);
            let exists = TYPES
                .split(' ')
                .any(|kind| Event { kind: kind.into(), ..Event::default() }.is_a(name));
            exists.then(|| name.to_owned()).ok_or_else(|| {
                ApiError::invalid(
                    "types",
                    format_args!("there is no type {name:.50?}; there are {TYPES}"),
                )
            })
        };
        let types: std::collections::BTreeSet<_> =
            types.iter().map(known).collect::<Result<_, _>>()?;
        Ok(Self { types: types.into_iter().collect(), owner })
    }

    pub fn admits(&self, event: &Event) -> bool {
        (self.types.is_empty() || self.types.iter().any(|name| event.is_a(name)))
            && (self.owner.is_none() || self.owner == event.owner)
    }
}
