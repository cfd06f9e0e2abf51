//! The rows of policies. Like a link, each has one for each region that has stored it.

use atalho_link::Stamp;
use atalho_model::{Policy, PolicyKind, Position};
use atalho_store::{Db, Kind, REQUEST_ID, Range, StoreError, Stored, Table, Writes};
use serde::{Deserialize, Serialize};

pub(super) const STRIPES: u64 = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct PolicyRow {
    /// The cluster's id and a stripe.
    pub(super) list: String,
    /// The policy's name, a space, and the region whose row this is.
    pub(super) name: String,
    pub(super) request_id: String,
    pub(super) stamp: Stamp,
    #[serde(rename = "terms")]
    pub(super) kind: PolicyKind,
    /// The entry of another region's log that it was taken from. None if this region has logged it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) copy_of: Option<Position>,
}

impl Stored for PolicyRow {
    const TABLE: &'static Table = &Table {
        name: "policies",
        writes: Writes::ConditionalInEveryRegion,
        partition: "list",
        sort: "name",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("stamp", Kind::Json),
            ("terms", Kind::Json),
            ("copy_of", Kind::Json),
        ],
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
        Policy { stamp: self.stamp, kind: self.kind }
    }

    /// A row replaces one of a lower rank: an earlier state, or a mere copy of the same one.
    pub(super) fn rank(&self) -> (Stamp, bool) {
        (self.stamp, self.copy_of.is_none())
    }

    pub(super) fn region(&self) -> &str {
        self.name.rsplit(' ').next().unwrap_or_default()
    }
}

pub(super) fn list(db: &Db, stripe: u64) -> String {
    format!("{}/{stripe}", db.cluster)
}
