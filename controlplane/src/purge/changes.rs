//! Which tags an entry of the log makes wrong. Some vendors charge for each.

use std::collections::BTreeMap;

use atalho_link::{DomainId, OwnerMark, Version};
use atalho_model::{CREATED, EntryRow, PolicyKind, key_of};
use atalho_snapshot::{Tag, Tagger};

use super::backlog::Urgency;

/// The fields that a cached redirect, its lifetime or its tags depend on.
const SHOWN: [&str; 11] = [
    "path_match",
    "expired_url",
    "url",
    "redirect",
    "forward_query",
    "starts_at",
    "expires_at",
    "owner",
    "rules",
    "split",
    "password",
];

/// A change from another region may have undone one of ours as a whole, so any that `is_foreign` counts.
pub(crate) fn tags(row: &EntryRow, tagger: Tagger, is_foreign: bool) -> Vec<(Urgency, Tag)> {
    let mut tags = untold(row, tagger, is_foreign);
    for event in &row.events {
        let link = || tagger.link(key_of(&event.subject).borrowed());
        let changes = |names: &[&str]| event.fields.iter().any(|field| names.contains(&&**field));
        // A domain's change is in the same entry, and has its number.
        let domains = row.policies.iter().filter_map(|policy| match &policy.kind {
            PolicyKind::Domain(domain) => Some(domain.served.id),
            _ => None,
        });
        let domain = |id| (Urgency::Edit, tagger.domain(id));
        match &*event.kind {
            "link.blocked" | "link.deleted" | "link.erased" => {
                tags.push((Urgency::Takedown, link()))
            }
            "link.edited" | "link.transferred" if changes(&["paused"]) => {
                tags.push((Urgency::Takedown, link()))
            }
            "link.edited" | "link.transferred" if is_foreign || changes(&SHOWN) => {
                tags.push((Urgency::Edit, link()))
            }
            "link.restored" | "link.unblocked" if is_foreign => tags.push((Urgency::Edit, link())),
            // Its last purges may never have gone.
            "region.lost" => tags.push((Urgency::Takedown, tagger.everything())),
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
            "domain.edited" if is_foreign || changes(&["aliases"]) => {
                // A new alias has meant the default domain too.
                let ids = std::collections::BTreeSet::from_iter(domains.chain([DomainId::DEFAULT]));
                tags.extend(ids.into_iter().map(domain))
            }
            _ => {}
        }
    }
    tags
}

/// The links of which the events do not say enough: those that a repair has logged, after a crash or
/// for a lost region, and those that another region has created anew over what we may have revived.
fn untold(row: &EntryRow, tagger: Tagger, is_foreign: bool) -> Vec<(Urgency, Tag)> {
    let mut events = BTreeMap::<_, Vec<_>>::new();
    for event in &row.events {
        events.entry(event.link_id.as_ref()).or_default().push(&event.kind);
    }
    let untold = row.links.iter().filter(|record| {
        let version = record.link.version;
        let is_first = version == Version::first(record.created_at, version.region);
        match events.get_mut(&Some(&record.id)).and_then(Vec::pop) {
            Some(kind) => is_foreign && kind == CREATED && version.generation > 0,
            None => !is_first && !record.is_as_imported(),
        }
    });
    untold.map(|record| (Urgency::Edit, tagger.link(record.link.key.borrowed()))).collect()
}

#[cfg(test)]
mod tests {
    use atalho_link::{Change, RegionId, Timestamp};
    use atalho_model::{Actor, Event, Record};
    use atalho_snapshot::Identity;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_repair_and_whatever_may_undo_a_change_of_ours_are_purged() {
        let (now, region) = (Timestamp::from_millis(9), RegionId(1));
        let first = Version::first(now, region);
        let edited = first.after(Change::Edit, now, region);
        let anew = first.next_generation(now, region);
        for (version, kind, here_and_elsewhere) in [
            (first, Some(CREATED), [0, 0]),
            (first, None, [0, 0]),
            (edited, None, [1, 1]),
            (anew, Some(CREATED), [0, 1]),
            (edited, Some("link.restored"), [0, 1]),
            (edited, Some("link.grace_ended"), [0, 0]),
        ] {
            let mut record = Record::blank(now);
            record.link.version = version;
            let empty = json!({"run": "", "sequence": "0", "request_id": "", "written_at": 0});
            let mut row: EntryRow = serde_json::from_value(empty).unwrap();
            row.events.extend(kind.map(|kind| Event::of_link(kind, &Actor::default(), &record)));
            row.links.push(record);
            let purges = |is_foreign| tags(&row, Identity::default().into(), is_foreign).len();
            assert_eq!([false, true].map(purges), here_and_elsewhere, "{kind:?}");
        }
    }
}
