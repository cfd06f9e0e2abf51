//! The index's table, and how its partitions are named.
//!
//! A list is cut into buckets of about an hour, and a bucket into stripes, so that no partition grows
//! without end or takes every write. The list's own partition names the stripes in use.

use atalho_model::{Record, short_id};
use atalho_store::{Kind, Stored, Table, Writes};
use serde::{Deserialize, Serialize};

/// Of each form, in a bucket.
pub(super) const STRIPES: u8 = 4;

/// The links of an owner, with a tag, both, or all links.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct List<'a> {
    pub(crate) owner: Option<&'a str>,
    pub(crate) tag: Option<&'a str>,
}

impl<'a> List<'a> {
    /// Every list that `record` is on.
    pub(super) fn all_with(record: &'a Record) -> impl Iterator<Item = Self> {
        let tags = [None].into_iter().chain(record.tags.iter().map(|tag| Some(&**tag)));
        tags.flat_map(|tag| [None, Some(&*record.owner)].map(|owner| Self { owner, tag }))
    }

    /// That of the partition which names its stripes. A stripe's partition has the stripe before it.
    pub(super) fn name(&self) -> String {
        match (self.owner, self.tag) {
            (None, None) => ":all".into(),
            (Some(owner), None) => [":owner:", owner].concat(),
            (None, Some(tag)) => [":tag:", tag].concat(),
            (Some(owner), Some(tag)) => format!(":both:{}:{owner}:{tag}", owner.len()),
        }
    }
}

/// Whether the list of this name is that of a tag, with an owner or without.
pub(super) fn has_tag(name: &str) -> bool {
    name.starts_with(":tag:") || name.starts_with(":both:")
}

/// A link, as a list has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) short_id: String,
}

impl From<&Record> for Listed {
    fn from(record: &Record) -> Self {
        Self { id: record.id.clone(), short_id: short_id(&record.link.key) }
    }
}

/// One link, a [page](super::pages) of links, the name of a stripe, or a [note](super::former).
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexRow {
    pub(super) list: String,
    /// A link's id, a page's key, or the name of a stripe.
    pub(super) item: String,
    /// That of the link, or the lines of a page.
    pub(super) short_id: Option<String>,
}

impl Stored for IndexRow {
    const TABLE: &'static Table = &Table {
        name: "link_index",
        writes: Writes::Plain,
        partition: "list",
        sort: "item",
        fields: &[("short_id", Kind::Text)],
    };
}

impl IndexRow {
    /// The row that says that the list called `name` has this stripe.
    pub(super) fn of_stripe(name: &str, stripe: &str) -> Self {
        Self { list: name.into(), item: stripe.into(), short_id: None }
    }
}

/// What the rows of a stripe are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Single,
    Paged,
}

impl Form {
    pub(super) const BOTH: [Self; 2] = [Self::Single, Self::Paged];

    pub(super) fn of(stripe: &str) -> Self {
        if stripe.contains('p') { Self::Paged } else { Self::Single }
    }

    /// Stripes take turns every 128 ms, so that rows which are put together share a partition.
    pub(super) fn stripe_of(self, id: &str) -> String {
        let mark = if self == Self::Paged { "p" } else { "" };
        format!("{}.{mark}{}", bucket_of(id), (millis_of(id) >> 7) % u64::from(STRIPES))
    }

    /// The stripe of this form that takes its turn with `stripe`.
    pub(super) fn beside(self, stripe: &str) -> String {
        stripe.replace('p', "").replace('.', if self == Self::Paged { ".p" } else { "." })
    }
}

/// The stripe, if any, and the name of the list in the name of a partition.
pub(super) fn split_stripe(partition: &str) -> (&str, &str) {
    partition.split_at(partition.find(':').unwrap_or(0))
}

/// The 2^22 milliseconds, or 70 minutes, in which an id was made.
pub(super) fn bucket_of(id: &str) -> String {
    format!("{:07x}", millis_of(id) >> 22)
}

pub(super) fn millis_of(id: &str) -> u64 {
    id.get(..12).and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0)
}
