//! The table of links: their ids, and their owners and tags.

use std::sync::Arc;

use atalho_link::{DomainId, Key, Slug};
use rusqlite::{Connection, OptionalExtension, params};

use super::Result;
use crate::engine::CatalogueEntry;
use crate::query::Scope;
use crate::visit::LinkRef;

/// What a list of clicks says of their link.
pub(super) struct StoredLink {
    pub(super) link: Arc<LinkRef>,
    pub(super) link_id: String,
    pub(super) owner: Option<String>,
}

pub(super) fn link(db: &Connection, id: u32) -> Result<StoredLink> {
    let mut select = db.prepare_cached(
        "SELECT domain, slug, generation, link_id, owner FROM links WHERE id = ?",
    )?;
    Ok(select.query_one([id], |row| {
        let slug = Slug::from_stored(row.get_ref(1)?.as_str()?);
        let link =
            LinkRef { key: Key { domain: DomainId(row.get(0)?), slug }, generation: row.get(2)? };
        let link_id = row.get::<_, Option<_>>(3)?.unwrap_or_default();
        Ok(StoredLink { link: link.into(), link_id, owner: row.get(4)? })
    })?)
}

/// Its id, and whether it is erased.
pub(super) fn find(
    db: &Connection,
    LinkRef { key, generation }: &LinkRef,
) -> Result<Option<(u32, bool)>> {
    let mut select = db.prepare_cached(
        "SELECT id, is_erased FROM links WHERE domain = ? AND slug = ? AND generation = ?",
    )?;
    let found = select
        .query_row(params![key.domain.0, key.slug.as_str(), generation], |row| row.try_into());
    Ok(found.optional()?)
}

/// Adds the link if it is new.
pub(super) fn id_unless_erased(db: &Connection, link: &LinkRef) -> Result<Option<u32>> {
    if let Some((id, is_erased)) = find(db, link)? {
        return Ok((!is_erased).then_some(id));
    }
    let mut insert =
        db.prepare_cached("INSERT INTO links (domain, slug, generation) VALUES (?, ?, ?)")?;
    let id = insert.insert(params![link.key.domain.0, link.key.slug.as_str(), link.generation])?;
    Ok(Some(id.try_into()?))
}

/// The ids of a scope's links. None stands for all.
pub(super) fn ids_in(db: &Connection, scope: &Scope) -> Result<Option<Vec<u32>>> {
    let (owner, domain, tag) = match scope {
        Scope::Link(link) => return Ok(Some(Vec::from_iter(find(db, link)?.map(|(id, _)| id)))),
        Scope::Links { owner, domain, tag } => (owner, domain.map(|domain| domain.0), tag),
    };
    let from = match (owner, domain, tag) {
        (None, None, None) => return Ok(None),
        (_, _, Some(_)) => {
            "link_tags CROSS JOIN links ON id = link WHERE tag = ?2 AND owner = coalesce(?1, owner)"
        }
        (Some(_), _, None) => "links WHERE owner = ?1",
        (None, _, None) => "links INDEXED BY links_by_owner WHERE owner IS NOT NULL",
    };
    let mut select =
        db.prepare(&format!("SELECT id FROM {from} AND domain = coalesce(?3, domain)"))?;
    let ids = select.query_map(params![owner, tag, domain], |row| row.get(0))?;
    Ok(Some(ids.collect::<rusqlite::Result<_>>()?))
}

/// One of the links that have had a key.
struct Generation {
    id: u32,
    generation: u32,
    version: Option<Vec<u8>>,
    tags: Option<String>,
    is_erased: bool,
}

pub(super) fn put(db: &Connection, entry: &CatalogueEntry) -> Result<()> {
    let LinkRef { key, generation } = &entry.link;
    let (domain, slug, version) = (key.domain.0, key.slug.as_str(), entry.version_bytes());
    // The generations before the last in the catalogue have lost their owners already.
    let mut select = db.prepare_cached(
        "SELECT id, generation, version, tags, is_erased FROM links
         WHERE domain = ? AND slug = ? AND (generation >= ? OR owner IS NOT NULL)",
    )?;
    let held = select.query_map(params![domain, slug, generation], |row| {
        let (id, generation, version, tags, is_erased) = row.try_into()?;
        Ok(Generation { id, generation, version, tags, is_erased })
    })?;
    let held = held.collect::<rusqlite::Result<Vec<_>>>()?;
    let same = held.iter().find(|held| held.generation == *generation);
    if same.is_some_and(|same| same.version.as_ref() >= Some(&version)) {
        return Ok(());
    }
    for earlier in held.iter().filter(|held| held.generation <= *generation) {
        untag(db, earlier.id, earlier.tags.as_deref())?;
        db.prepare_cached("UPDATE links SET owner = NULL, tags = NULL WHERE id = ?")?
            .execute([earlier.id])?;
    }

    let is_last = held.iter().all(|held| held.generation <= *generation || held.version.is_none());
    let owner = entry.owner.as_ref().filter(|_| is_last);
    let has_tags = !entry.tags.is_empty() && same.is_none_or(|same| !same.is_erased);
    let tags = owner.and(has_tags.then_some(&entry.tags));
    let mut upsert = db.prepare_cached(
        "INSERT INTO links (domain, slug, generation, version, link_id, owner, tags)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
         ON CONFLICT DO UPDATE SET version = ?4, link_id = ?5, owner = ?6, tags = ?7",
    )?;
    let listed = tags.map(serde_json::to_string).transpose()?;
    upsert.execute(params![domain, slug, generation, version, entry.link_id, owner, listed])?;
    let id = same.map_or(db.last_insert_rowid(), |same| same.id.into());
    for tag in tags.into_iter().flatten() {
        db.prepare_cached("INSERT OR IGNORE INTO link_tags VALUES (?, ?)")?
            .execute(params![tag, id])?;
    }
    Ok(())
}

pub(super) fn clear(db: &Connection) -> Result<()> {
    Ok(db.execute_batch(
        "UPDATE links SET version = NULL, owner = NULL, tags = NULL;
         DELETE FROM link_tags; DELETE FROM offsets;",
    )?)
}

pub(super) fn mark_erased(db: &Connection, id: u32) -> Result<()> {
    let tags: Option<String> =
        db.query_one("SELECT tags FROM links WHERE id = ?", [id], |row| row.get(0))?;
    untag(db, id, tags.as_deref())?;
    db.execute("UPDATE links SET is_erased = 1, tags = NULL WHERE id = ?", [id])?;
    Ok(())
}

fn untag(db: &Connection, id: u32, listed: Option<&str>) -> Result<()> {
    for tag in serde_json::from_str::<Vec<String>>(listed.unwrap_or("[]"))? {
        db.prepare_cached("DELETE FROM link_tags WHERE tag = ? AND link = ?")?
            .execute(params![tag, id])?;
    }
    Ok(())
}
