//! Rows of the index that hold many links each.
//!
//! A **page** has links that were created together, within one **slot** of 16 ms. Its key is that slot
//! and a random name, so pages sort by slot and in no order within one. It never gains a link. Two
//! who shorten it at once may leave a link in it, which is then a hint that leads nowhere.

use std::collections::BTreeSet;

use atalho_store::{Db, Range, StoreError, try_join_bounded};
use rand::RngExt;

use super::{ID_CHARACTERS, IndexRow, Listed};

/// Of an id.
const SLOT_CHARACTERS: usize = 11;
/// With the longest slugs, a page is 70 KB.
const PAGE_LINKS: usize = 250;
/// A page may have one link or hundreds, so reads begin small and grow.
const FIRST_READ: u32 = 16;
const READ_MAX: u32 = 1024;

/// What the ids of a page begin with, and its key too.
pub(super) fn slot_of(id: &str) -> &str {
    id.get(..SLOT_CHARACTERS).unwrap_or(id)
}

/// Pages of `links`, which share a slot.
pub(super) fn write(db: &Db, partition: &str, links: &[&Listed]) -> Vec<IndexRow> {
    let page = |links: &[&Listed]| {
        let name = db.process.draw(|random| random.random::<u64>());
        let item = format!("{}.{name:016x}", slot_of(&links[0].id));
        IndexRow { list: partition.into(), item, short_id: Some(lines(links.iter().copied())) }
    };
    links.chunks(PAGE_LINKS).map(page).collect()
}

/// A line for each: the rest of its id, and at once its `short_id`.
fn lines<'a>(links: impl Iterator<Item = &'a Listed>) -> String {
    links.flat_map(|Listed { id, short_id }| [&id[slot_of(id).len()..], short_id, "\n"]).collect()
}

pub(super) fn links_in(page: &IndexRow) -> impl Iterator<Item = Listed> {
    page.short_id.as_deref().unwrap_or_default().split_terminator('\n').filter_map(|line| {
        let (rest, short_id) = line.split_at_checked(ID_CHARACTERS - SLOT_CHARACTERS)?;
        Some(Listed { id: [slot_of(&page.item), rest].concat(), short_id: short_id.into() })
    })
}

/// `page` without the links whose ids are `gone`. None if it has no others.
pub(super) fn without(page: &IndexRow, gone: impl Fn(&str) -> bool) -> Option<IndexRow> {
    let kept = Vec::from_iter(links_in(page).filter(|link| !gone(&link.id)));
    (!kept.is_empty()).then(|| IndexRow { short_id: Some(lines(kept.iter())), ..page.clone() })
}

/// In any order, the links with the highest ids below `before`: at least `limit`, if there are so many.
pub(super) async fn read(
    db: &Db,
    partition: &str,
    before: Option<&str>,
    limit: usize,
) -> Result<Vec<Listed>, StoreError> {
    let (mut links, mut last_slot) = (Vec::new(), String::new());
    // '/' sorts just after the '.' in the key of a page.
    let after = before.map(|id| format!("{}/", slot_of(id)));
    let mut range = Range { after, descending: true, limit: FIRST_READ, ..Range::all(partition) };
    loop {
        let pages = db.range::<IndexRow>(range.clone()).await?;
        for page in &pages {
            if slot_of(&page.item) != last_slot {
                if links.len() >= limit {
                    return Ok(links);
                }
                last_slot = slot_of(&page.item).into();
            }
            links.extend(links_in(page).filter(|link| before.is_none_or(|id| *link.id < *id)));
        }
        let Some(last) = pages.get(range.limit as usize - 1) else { return Ok(links) };
        (range.after, range.limit) = (Some(last.item.clone()), READ_MAX.min(4 * range.limit));
    }
}

/// Takes `ids`, which share a slot, out of its pages. Returns those that were in one.
pub(super) async fn remove(
    db: &Db,
    partition: &str,
    slot: &str,
    ids: &BTreeSet<&str>,
) -> Result<BTreeSet<String>, StoreError> {
    let (mut found, mut shortened, mut emptied) = (BTreeSet::new(), Vec::new(), Vec::new());
    let mut after = Some(slot.to_owned());
    while after.is_some() {
        let range = Range { after: after.take(), limit: FIRST_READ, ..Range::all(partition) };
        let mut pages = db.range::<IndexRow>(range).await?;
        pages.retain(|page| slot_of(&page.item) == slot);
        after = pages.get(FIRST_READ as usize - 1).map(|last| last.item.clone());
        for page in pages {
            let ours = Vec::from_iter(links_in(&page).filter(|link| ids.contains(&*link.id)));
            if !ours.is_empty() {
                found.extend(ours.into_iter().map(|link| link.id));
                match without(&page, |id| ids.contains(id)) {
                    Some(shorter) => shortened.push(shorter),
                    None => emptied.push(page.item),
                }
            }
        }
    }
    if !shortened.is_empty() {
        db.put(&shortened).await?;
    }
    try_join_bounded(emptied.iter().map(|item| db.delete::<IndexRow>(partition, item))).await?;
    Ok(found)
}
