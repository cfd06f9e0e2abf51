//! API keys. The store holds only their hashes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use atalho_store::{Kind, REQUEST_ID, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::time::Instant;

use crate::StartError;
use crate::db::{Db, Stored};
use crate::error::{ApiError, Code};

pub(crate) const ADMIN_KEY_FILE: &str = "admin.key";
const PARTITION: &str = "keys";
/// How long a key is trusted without asking the store again, unless the store is away.
const CACHED_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Admin,
    Node,
}

/// Who is calling.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) owner: String,
    pub(crate) role: Role,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyRow {
    list: String,
    key_id: String,
    request_id: String,
    sha256: String,
    owner_id: String,
    role: Role,
    created_at: u64,
}

impl Stored for KeyRow {
    const TABLE: &'static Table = &Table {
        name: "api_keys",
        conditional: true,
        partition: "list",
        sort: "key_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("sha256", Kind::Text),
            ("owner_id", Kind::Text),
            ("role", Kind::Text),
            ("created_at", Kind::Integer),
        ],
    };
}

impl KeyRow {
    fn new(db: &Db, key: &str, owner: &str, role: Role) -> Self {
        Self {
            list: PARTITION.into(),
            key_id: id_of(key).unwrap_or_default().into(),
            request_id: db.process.request_id(),
            sha256: sha256(key.as_bytes()),
            owner_id: owner.into(),
            role,
            created_at: db.process.now().millis(),
        }
    }
}

pub(crate) struct Keys {
    db: Db,
    /// Only keys that exist are cached, so the store bounds this.
    cache: Mutex<HashMap<String, (KeyRow, Instant)>>,
    /// For a node in this same process. It is never stored.
    local_node_key: String,
    local_node: KeyRow,
}

impl Keys {
    pub(crate) fn new(db: Db) -> Self {
        let local_node_key = draw();
        let local_node = KeyRow::new(&db, &local_node_key, "admin", Role::Node);
        Self { db, cache: Mutex::default(), local_node_key, local_node }
    }

    pub(crate) fn local_node_key(&self) -> &str {
        &self.local_node_key
    }

    /// Finds who sent this `Authorization` header.
    pub(crate) async fn authenticate(&self, header: Option<&[u8]>) -> Result<Caller, ApiError> {
        let refused = |detail| Code::Unauthenticated.because(detail);
        let header = header.and_then(|header| str::from_utf8(header).ok()?.split_once(' '));
        let bearer = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let key =
            bearer.ok_or_else(|| refused("send a key as Authorization: Bearer KEY"))?.1.trim();
        let row = match id_of(key) {
            Some(id) => self.row(id).await?,
            None => None,
        };
        let hash = sha256(key.as_bytes());
        let row = row.filter(|row| row.sha256.as_bytes().ct_eq(hash.as_bytes()).into());
        let row = row.ok_or_else(|| refused("the key is not one of this cluster's"))?;
        Ok(Caller { owner: row.owner_id, role: row.role })
    }

    async fn row(&self, id: &str) -> Result<Option<KeyRow>, ApiError> {
        if id == self.local_node.key_id {
            return Ok(Some(self.local_node.clone()));
        }
        if let Some((row, _)) = self
            .cache
            .lock()
            .get(id)
            .filter(|(_, at)| at.elapsed() < CACHED_FOR || self.db.is_away())
        {
            return Ok(Some(row.clone()));
        }
        let row = self.db.unless_away(self.db.get::<KeyRow>(PARTITION, id)).await??;
        self.cache.lock().extend(row.clone().map(|row| (id.into(), (row, Instant::now()))));
        Ok(row)
    }
}

/// Gives an empty store its admin key. A key already at `path` is used, and so never lost.
pub(crate) async fn create_first(db: &Db, path: &Path) -> Result<(), StartError> {
    let existing = fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let key = match existing.filter(|key| id_of(key).is_some()) {
        Some(key) => key,
        None => write_new(path).map_err(|cause| StartError::File { path: path.into(), cause })?,
    };
    db.swap(&KeyRow::new(db, &key, "admin", Role::Admin), None).await?;
    tracing::info!("the admin key is in {}", path.display());
    Ok(())
}

fn write_new(path: &Path) -> io::Result<String> {
    let (key, staged) = (draw(), path.with_added_extension("new"));
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&staged)?;
    writeln!(file, "{key}")?;
    file.sync_all()?;
    fs::rename(&staged, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()?;
    Ok(key)
}

/// A key is its public id and 160 secret bits.
fn draw() -> String {
    let (id, high, low): (u64, u32, u128) = rand::random();
    format!("atalho_{id:016x}_{high:08x}{low:032x}")
}

fn id_of(key: &str) -> Option<&str> {
    let (id, secret) = key.strip_prefix("atalho_")?.split_once('_')?;
    (id.len() == 16 && secret.len() == 40).then_some(id)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
