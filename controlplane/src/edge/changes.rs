//! Which tags an entry of the log makes wrong. Some vendors charge for each.

use atalho_link::{DomainId, OwnerMark};
use atalho_snapshot::{Tag, Tagger};

use super::backlog::Urgency;
use crate::log::EntryRow;
use crate::policy::Terms;
use crate::record::key_of;

/// The fields that a cached redirect, its lifetime or its tags depend on.
const SHOWN: [&str; 6] = ["url", "redirect", "forward_query", "starts_at", "expires_at", "owner"];

/// A change from another region may have undone one of ours as a whole, so any edit `is_foreign` counts.
pub(super) fn tags(row: &EntryRow, tagger: Tagger, is_foreign: bool) -> Vec<(Urgency, Tag)> {
    let mut tags = Vec::new();
    for event in &row.events {
        let link = || tagger.link(key_of(&event.subject).borrowed());
        let changes = |names: &[&str]| event.fields.iter().any(|field| names.contains(&&**field));
        // A domain's change is in the same entry, and has its number.
        let domains = row.policies.iter().filter_map(|policy| match &policy.terms {
            Terms::Domain(domain) => Some(domain.served.id),
            _ => None,
        });
        let domain = |id| (Urgency::Edit, tagger.domain(id));
        match &*event.kind {
            "link.blocked" | "link.deleted" | "link.erased" => {
                tags.push((Urgency::Takedown, link()))
            }
            "link.edited" | "link.transferred" if is_foreign || changes(&SHOWN) => {
                tags.push((Urgency::Edit, link()))
            }
            "host.blocked" => {
                let hosts = event
                    .subject
                    .parse()
                    .into_iter()
                    .flat_map(|host| Vec::from_iter(tagger.host(&host)));
                tags.extend(hosts.map(|tag| (Urgency::Takedown, tag)));
            }
            "owner.blocked" => tags.extend(
                OwnerMark::of(&event.subject).map(|mark| (Urgency::Takedown, tagger.owner(mark))),
            ),
            "domain.removed" => tags.extend(domains.map(domain)),
            // Until now, its hosts may have meant the default domain.
            "domain.created" => tags.push(domain(DomainId::DEFAULT)),
            "domain.edited" if changes(&["aliases"]) => tags.extend(domains.map(domain)),
            _ => {}
        }
    }
    tags
}
