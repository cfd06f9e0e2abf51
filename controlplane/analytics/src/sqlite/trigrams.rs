//! The index of texts: which links may have each three bytes in a row. A search checks their texts.
//!
//! It is written a **segment** of many links at a time, and never changed, so that a link costs about
//! a microsecond. FTS5 takes some forty for the same. Trigrams share buckets by a hash, and a segment
//! has a row for each bucket, with the gaps between its links' ids as varints.
//!
//! The newest links, and those whose texts have changed, are in no segment yet, and a search reads them all.

use std::collections::BTreeSet;

use integer_encoding::{VarInt, VarIntWriter};
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::Result;
use crate::listing::Word;

/// Reading so many takes a search about 4 ms.
const SEGMENT_LINKS: u32 = 1 << 15;
/// These lie apart, so each takes longer to read.
const CHANGED_MAX: u32 = 2048;
/// A link has about 90 trigrams, so one link in a hundred is in a bucket by chance.
const BUCKET_BITS: u32 = 13;
/// A bucket with more than one link in so many narrows nothing. Its row is left empty.
const COMMON_ONE_IN: u32 = 8;
/// Of one spelling, and the words that the index is asked for.
const TRIGRAMS_MAX: usize = 12;
const WORDS_MAX: usize = 6;

/// The links that may have some words.
pub(super) struct Candidates {
    /// In order.
    pub(super) ids: Vec<u32>,
    /// And every link from this id on.
    pub(super) rest_from: u32,
}

#[derive(Clone, Default)]
struct Bucket {
    last: u32,
    links: u32,
    gaps: Vec<u8>,
}

/// How many segments there are, and the first id that none covers.
fn extent(db: &Connection) -> Result<(u32, u32)> {
    let mut select = db.prepare_cached("SELECT segments, rest_from FROM trigram_extent")?;
    Ok(select.query_one([], |row| row.try_into())?)
}

/// Notes that these links have other texts than they had, and writes the segments that are due.
pub(super) fn update(db: &Connection, changed: &[u32]) -> Result<()> {
    let (mut segments, mut rest_from) = extent(db)?;
    let mut note = db.prepare_cached("INSERT OR IGNORE INTO changed_texts VALUES (?)")?;
    changed.iter().filter(|&&id| id < rest_from).try_for_each(|id| note.execute([id]).map(drop))?;
    let number = |select| db.prepare_cached(select)?.query_one([], |row| row.get::<_, u32>(0));
    let (before, last) = (segments, number("SELECT coalesce(max(id), 0) FROM links")?);
    if number("SELECT count(*) FROM changed_texts")? >= CHANGED_MAX {
        // Each segment slows every search, and the old texts are still in the others.
        if segments >= 32 + 2 * (last / SEGMENT_LINKS) {
            return rebuild(db);
        }
        write_segment(db, segments, "changed_texts CROSS JOIN links ON id = link WHERE true", [])?;
        db.execute("DELETE FROM changed_texts", [])?;
        segments += 1;
    }
    while last.saturating_sub(rest_from) >= SEGMENT_LINKS {
        let ids = [rest_from, rest_from + SEGMENT_LINKS];
        write_segment(db, segments, "links WHERE id >= ? AND id < ?", ids)?;
        (segments, rest_from) = (segments + 1, ids[1]);
    }
    if segments > before {
        db.execute("UPDATE trigram_extent SET segments = ?, rest_from = ?", [segments, rest_from])?;
    }
    Ok(())
}

/// Leaves nothing of the texts that links no longer have.
pub(super) fn rebuild(db: &Connection) -> Result<()> {
    db.execute_batch(
        "DELETE FROM trigrams; DELETE FROM changed_texts;
         UPDATE trigram_extent SET segments = 0, rest_from = 0",
    )?;
    update(db, &[])
}

/// `links` follows `FROM`, and gives them by rising id.
fn write_segment(db: &Connection, segment: u32, links: &str, values: impl Params) -> Result<()> {
    let (mut buckets, mut count) = (vec![Bucket::default(); 1 << BUCKET_BITS], 0);
    let mut select = db.prepare(&format!("SELECT id, text FROM {links} AND text IS NOT NULL"))?;
    let mut rows = select.query(values)?;
    while let Some(row) = rows.next()? {
        let id = row.get(0)?;
        count += 1;
        for &trigram in row.get_ref(1)?.as_bytes()?.array_windows() {
            let bucket = &mut buckets[bucket_of(trigram) as usize];
            if bucket.last < id {
                bucket.gaps.write_varint(id - bucket.last)?;
                (bucket.last, bucket.links) = (id, bucket.links + 1);
            }
        }
    }
    let mut insert = db.prepare("INSERT INTO trigrams VALUES (?, ?)")?;
    for (bucket, number) in buckets.iter().zip(0..).filter(|(bucket, _)| bucket.links > 0) {
        let gaps = if bucket.links > count / COMMON_ONE_IN { &[][..] } else { &bucket.gaps };
        insert.execute(params![row_id(segment, number), gaps])?;
    }
    Ok(())
}

/// None if the index cannot narrow them to fewer than `most`.
pub(super) fn candidates(
    db: &Connection,
    words: &[Word],
    most: usize,
) -> Result<Option<Candidates>> {
    let spellings =
        |word: &Word| word.0.iter().map(|spelling| buckets_of(&spelling.text)).collect();
    let words: Vec<Vec<_>> = words.iter().filter_map(spellings).take(WORDS_MAX).collect();
    if words.is_empty() {
        return Ok(None);
    }
    let (segments, rest_from) = extent(db)?;
    let mut changed = db.prepare_cached("SELECT link FROM changed_texts")?;
    let mut ids = changed.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<_>>>()?;
    for segment in 0..segments {
        let mut of_all = None;
        for spellings in &words {
            let of_each = spellings.iter().map(|buckets| in_all_buckets(db, segment, buckets));
            let of_any =
                of_each.collect::<Result<Option<Vec<_>>>>()?.map(|ids| sorted(ids.concat()));
            of_all = intersection(of_all, of_any);
        }
        match of_all {
            Some(found) if ids.len() + found.len() < most => ids.extend(found),
            _ => return Ok(None),
        }
    }
    Ok(Some(Candidates { ids: sorted(ids), rest_from }))
}

/// None if every one of them is common.
fn in_all_buckets(
    db: &Connection,
    segment: u32,
    buckets: &BTreeSet<u32>,
) -> Result<Option<Vec<u32>>> {
    let (mut select, mut found) =
        (db.prepare_cached("SELECT gaps FROM trigrams WHERE id = ?")?, None);
    for &bucket in buckets {
        let gaps: Option<Vec<u8>> =
            select.query_one([row_id(segment, bucket)], |row| row.get(0)).optional()?;
        found = intersection(found, gaps.map_or(Some(Vec::new()), |gaps| ids_in(&gaps)));
        if found.as_ref().is_some_and(Vec::is_empty) {
            break;
        }
    }
    Ok(found)
}

/// None for a common bucket.
fn ids_in(mut gaps: &[u8]) -> Option<Vec<u32>> {
    let (mut ids, mut id) = (Vec::with_capacity(gaps.len()), 0_u32);
    while let Some((gap, length)) = u32::decode_var(gaps) {
        (id, gaps) = (id.saturating_add(gap), &gaps[length..]);
        ids.push(id);
    }
    (!ids.is_empty()).then_some(ids)
}

/// None stands for all links.
fn intersection(some: Option<Vec<u32>>, others: Option<Vec<u32>>) -> Option<Vec<u32>> {
    match (some, others) {
        (Some(mut some), Some(others)) => {
            some.retain(|id| others.binary_search(id).is_ok());
            Some(some)
        }
        (some, others) => some.or(others),
    }
}

fn sorted(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort();
    ids.dedup();
    ids
}

/// None if it is too short to have any. A text's end tells more than its start, in a URL.
fn buckets_of(text: &str) -> Option<BTreeSet<u32>> {
    let step = text.len().div_ceil(TRIGRAMS_MAX).clamp(1, 3);
    let trigrams = text.as_bytes().array_windows().rev().step_by(step).take(TRIGRAMS_MAX);
    Some(trigrams.copied().map(bucket_of).collect()).filter(|all: &BTreeSet<_>| !all.is_empty())
}

fn bucket_of([a, b, c]: [u8; 3]) -> u32 {
    u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> (u32::BITS - BUCKET_BITS)
}

fn row_id(segment: u32, bucket: u32) -> u64 {
    u64::from(segment) << BUCKET_BITS | u64::from(bucket)
}
