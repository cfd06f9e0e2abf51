//! The table of links: their ids, and their owners, tags and listings.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use atalho_link::{DomainId, Key, Slug, Timestamp};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Result;
use crate::engine::CatalogueEntry;
use crate::listing::{Listing, Standing};
use crate::query::Scope;
use crate::visit::LinkRef;

/// The columns of a listing, in the order of [`listing_in`].
pub(super) const LISTING: &str = "standing, starts_at, expires_at, target, blockers, text";
const NO_LISTING: &str = "(standing, starts_at, expires_at, target, blockers, text) =
    (NULL, NULL, NULL, NULL, NULL, NULL)";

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

/// By the links' ids, how the index of texts must change.
type Texts<'a> = BTreeMap<i64, TextChange<'a>>;

#[derive(Default)]
struct TextChange<'a> {
    had_one: bool,
    text: Option<&'a str>,
}

/// One of the links that have had a key.
struct Generation {
    id: u32,
    generation: u32,
    version: Option<Vec<u8>>,
    tags: Option<String>,
    is_erased: bool,
}

/// FTS5 writes out what it has gathered whenever an id comes out of order, and at the start of many
/// other statements. So it gets all of its changes last.
pub(super) fn put_all(db: &Connection, entries: &[CatalogueEntry]) -> Result<()> {
    let mut texts = Texts::new();
    entries.iter().try_for_each(|entry| put(db, entry, &mut texts))?;
    let mut delete = db.prepare_cached("DELETE FROM link_texts WHERE rowid = ?")?;
    for (id, _) in texts.iter().filter(|(_, change)| change.had_one) {
        delete.execute([id])?;
    }
    let mut insert = db.prepare_cached("INSERT INTO link_texts (rowid, text) VALUES (?, ?)")?;
    for (id, text) in texts.iter().filter_map(|(id, change)| Some((id, change.text?))) {
        insert.execute(params![id, text])?;
    }
    Ok(())
}

fn put<'a>(db: &Connection, entry: &'a CatalogueEntry, texts: &mut Texts<'a>) -> Result<()> {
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
        let had_one = unlist(db, earlier.id)?;
        texts.entry(earlier.id.into()).or_insert(TextChange { had_one, text: None }).text = None;
        db.prepare_cached("UPDATE links SET owner = NULL, tags = NULL WHERE id = ?")?
            .execute([earlier.id])?;
    }

    let is_last = held.iter().all(|held| held.generation <= *generation || held.version.is_none());
    let owner = entry.owner.as_ref().filter(|_| is_last);
    let is_shown = owner.is_some() && same.is_none_or(|same| !same.is_erased);
    let tags = (is_shown && !entry.tags.is_empty()).then_some(&entry.tags);
    let listing = entry.listing.as_ref().filter(|_| is_shown);
    static UPSERT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "INSERT INTO links (domain, slug, generation, version, link_id, owner, tags, {LISTING})
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
         ON CONFLICT DO UPDATE SET (version, link_id, owner, tags, {LISTING}) =
             (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)"
        )
    });
    let blockers = |listing: &Listing| {
        Vec::from_iter(listing.blockers.iter().flat_map(|blocker| blocker.to_le_bytes()))
    };
    db.prepare_cached(&UPSERT)?.execute(params![
        domain,
        slug,
        generation,
        version,
        entry.link_id,
        owner,
        tags.map(serde_json::to_string).transpose()?,
        listing.map(|listing| listing.standing as u8),
        listing.map(|listing| listing.starts_at.millis()),
        listing.map(|listing| listing.expires_at.millis()),
        listing.map(|listing| listing.target.cast_signed()),
        listing.map(blockers),
        listing.map(|listing| &listing.text),
    ])?;
    let id = same.map_or(db.last_insert_rowid(), |same| same.id.into());
    texts.entry(id).or_default().text = listing.map(|listing| listing.text.as_str());
    for tag in tags.into_iter().flatten() {
        db.prepare_cached("INSERT OR IGNORE INTO link_tags VALUES (?, ?)")?
            .execute(params![tag, id])?;
    }
    Ok(())
}

pub(super) fn clear(db: &Connection) -> Result<()> {
    Ok(db.execute_batch(&format!(
        "UPDATE links SET version = NULL, owner = NULL, tags = NULL, {NO_LISTING};
         INSERT INTO link_texts (link_texts) VALUES ('delete-all');
         DELETE FROM link_tags; DELETE FROM offsets;"
    ))?)
}

/// From the columns of [`LISTING`], which begin at `first`.
pub(super) fn listing_in(row: &Row<'_>, first: usize) -> Result<Option<Listing>> {
    let Some(standing) = row.get::<_, Option<u8>>(first)? else { return Ok(None) };
    let blockers = row.get_ref(first + 4)?.as_blob()?.as_chunks().0;
    Ok(Some(Listing {
        standing: Standing::from_repr(standing).ok_or("a link has an unknown standing")?,
        starts_at: Timestamp::from_millis(row.get(first + 1)?),
        expires_at: Timestamp::from_millis(row.get(first + 2)?),
        target: row.get::<_, i64>(first + 3)?.cast_unsigned(),
        blockers: blockers.iter().copied().map(u64::from_le_bytes).collect(),
        text: row.get(first + 5)?,
    }))
}

/// A text that is deleted stays in the index until that is written anew.
pub(super) fn overwrite_deleted_texts(db: &Connection) -> Result<()> {
    Ok(db.execute_batch("INSERT INTO link_texts (link_texts) VALUES ('optimize')")?)
}

/// Says whether it had a listing, whose text is then still in the index.
fn unlist(db: &Connection, id: u32) -> Result<bool> {
    let update = format!("UPDATE links SET {NO_LISTING} WHERE id = ? AND standing IS NOT NULL");
    Ok(db.prepare_cached(&update)?.execute([id])? > 0)
}

pub(super) fn mark_erased(db: &Connection, id: u32) -> Result<()> {
    let tags: Option<String> =
        db.query_one("SELECT tags FROM links WHERE id = ?", [id], |row| row.get(0))?;
    untag(db, id, tags.as_deref())?;
    if unlist(db, id)? {
        db.execute("DELETE FROM link_texts WHERE rowid = ?", [id])?;
    }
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
