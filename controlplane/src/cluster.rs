//! The one row that says whose store this is.

use std::collections::BTreeMap;

use atalho_link::RegionId;
use atalho_snapshot::Identity;
use atalho_store::{Kind, REQUEST_ID, Table};
use serde::{Deserialize, Serialize};

use crate::db::{Db, Stored, request_id};
use crate::{Settings, StartError, keys};

/// The layout of the tables.
const SCHEMA: u32 = 1;
const PARTITION: &str = "cluster";
const SORT: &str = "-";

#[derive(Serialize, Deserialize)]
pub(crate) struct ClusterRow {
    name: String,
    part: String,
    request_id: String,
    schema_version: u32,
    identity: Identity,
    /// Keys the hash that puts each key in a slot. With one region, every slot is at home there.
    slot_key: [u64; 2],
    regions: BTreeMap<String, u16>,
}

impl Stored for ClusterRow {
    const TABLE: &'static Table = &Table {
        name: "cluster",
        conditional: true,
        partition: "name",
        sort: "part",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("schema_version", Kind::Integer),
            ("identity", Kind::Json),
            ("slot_key", Kind::Json),
            ("regions", Kind::Json),
        ],
    };
}

/// The region in which this control plane writes.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) name: String,
    pub(crate) id: RegionId,
}

/// Reads the cluster's row. On an empty store, founds the cluster first.
pub(crate) async fn join(db: &Db, settings: &Settings) -> Result<(Identity, Region), StartError> {
    let row = loop {
        if let Some(row) = db.get::<ClusterRow>(PARTITION, SORT).await? {
            break row;
        }
        // The key comes first, so that a crash cannot leave a cluster that nobody can use.
        keys::create_first(db, &settings.data.join(keys::ADMIN_KEY_FILE)).await?;
        let founding = ClusterRow {
            name: PARTITION.into(),
            part: SORT.into(),
            request_id: request_id(),
            schema_version: SCHEMA,
            identity: Identity::random(),
            slot_key: rand::random(),
            regions: [(settings.region.clone(), 0)].into(),
        };
        db.swap(&founding, None).await?;
    };
    if row.schema_version > SCHEMA {
        return Err(StartError::NewerSchema { found: row.schema_version, known: SCHEMA });
    }
    let name = settings.region.clone();
    match row.regions.get(&name) {
        Some(&id) => Ok((row.identity, Region { name, id: RegionId(id) })),
        None => {
            let known = Vec::from_iter(row.regions.into_keys()).join(" or ");
            Err(StartError::UnknownRegion { asked: name, known })
        }
    }
}
