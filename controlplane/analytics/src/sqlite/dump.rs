//! Reading out all that the file has but its offsets, in pieces of a bounded size.

use std::time::Duration;

use atalho_link::{DomainId, Key, Slug, Timestamp};
use rusqlite::{Connection, Row};
use tokio::sync::mpsc::Sender;

use super::block::{self, Ids};
use super::catalogue::{LISTING, listing_in, version_in};
use super::connection::reader;
use super::dictionary::Decoder;
use super::{Result, Sqlite, clicks};
use crate::calendar::QUARTER_MILLIS;
use crate::engine::{CatalogueEntry, EngineError};
use crate::query::Position;
use crate::visit::{LinkRef, Miss, Visit, Visitors};

const PIECE_ROWS_MAX: usize = 100_000;
/// A piece has the rollups of at most so many days, since ClickHouse keeps far ones apart.
const PIECE_DAYS_MAX: u32 = 32;

/// They come in this order, and none is empty.
pub(crate) enum Piece {
    Erased(Vec<LinkRef>),
    /// A link whose key has gone to a later one has no owner.
    Entries(Vec<CatalogueEntry>),
    LastPosition(Position),
    Rollups(Vec<Visit>),
    Clicks(Vec<(Position, Visit)>),
    Misses(Vec<Miss>),
    /// The id of each, how much of it is taken, and until when it is remembered.
    Batches(Vec<(String, u64, Timestamp)>),
}

impl Sqlite {
    /// What tells the file from any other. A copy of it has the same.
    pub(crate) async fn identity(&self) -> Result<u64, EngineError> {
        self.read(|path| {
            Ok(reader(path)?.query_one("SELECT identity FROM state", [], |row| row.get(0))?)
        })
        .await
    }

    /// Sends the file as it is at one moment.
    pub(crate) async fn dump(&self, pieces: Sender<Piece>) -> Result<(), EngineError> {
        self.read(move |path| Dump { db: reader(path)?, pieces }.all()).await
    }
}

struct Dump {
    db: Connection,
    pieces: Sender<Piece>,
}

impl Dump {
    fn all(&self) -> Result<()> {
        let erased = "SELECT domain, slug, generation FROM links WHERE is_erased";
        self.table(erased, Piece::Erased, link)?;
        let entries = format!(
            "SELECT domain, slug, generation, version, link_id, owner, coalesce(tags, '[]'), {LISTING}
             FROM links WHERE version IS NOT NULL"
        );
        self.table(&entries, Piece::Entries, entry)?;
        self.send(Piece::LastPosition(clicks::last_position(&self.db)?))?;
        self.rollups()?;

        let mut decoder = Decoder::default();
        let clicks = "SELECT position, delay, link, target, referrer, utm, client FROM clicks";
        self.table(clicks, Piece::Clicks, |row| {
            let (position, delay, link, target, referrer, utm, client) = row.try_into()?;
            let time = Position(position).time() - Duration::from_millis(delay);
            let ids = Ids { link, target, referrer, utm, client };
            Ok((Position(position), self.visit(&mut decoder, time, &ids)?))
        })?;
        self.table("SELECT quarter, domain, path, count FROM misses", Piece::Misses, |row| {
            let (quarter, domain, path, count): (u64, _, _, u64) = row.try_into()?;
            let time = Timestamp::from_millis(quarter.saturating_mul(QUARTER_MILLIS));
            let count = count.try_into().unwrap_or(u32::MAX);
            Ok(Miss { time, domain: DomainId(domain), path, count })
        })?;
        self.table("SELECT id, taken, remembered_until FROM batches", Piece::Batches, |row| {
            Ok((row.get(0)?, row.get(1)?, Timestamp::from_millis(row.get(2)?)))
        })
    }

    fn table<T>(
        &self,
        select: &str,
        piece: fn(Vec<T>) -> Piece,
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<()> {
        let mut select = self.db.prepare(select)?;
        let mut rows = select.query_and_then([], |row| read(row)).map(Iterator::fuse)?;
        loop {
            let some = rows.by_ref().take(PIECE_ROWS_MAX).collect::<Result<Vec<_>>>()?;
            if some.is_empty() {
                return Ok(());
            }
            self.send(piece(some))?;
        }
    }

    fn rollups(&self) -> Result<()> {
        let (mut decoder, mut visits) = (Decoder::default(), Vec::<Visit>::new());
        let mut select =
            self.db.prepare("SELECT DISTINCT day, bucket FROM blocks ORDER BY 1, 2")?;
        for partition in select.query_map([], |row| <(u32, u32)>::try_from(row))? {
            let (day, bucket) = partition?;
            block::scan(&self.db, bucket, day..=day, |block| {
                let is_far =
                    |first: &Visit| first.time.day() / PIECE_DAYS_MAX != day / PIECE_DAYS_MAX;
                if visits.len() >= PIECE_ROWS_MAX || visits.first().is_some_and(is_far) {
                    self.send(Piece::Rollups(std::mem::take(&mut visits)))?;
                }
                for row in block.rows() {
                    let visit = self.visit(&mut decoder, row.time(day), &row.ids)?;
                    visits.push(Visit { visitors: row.visitors, count: row.count, ..visit });
                }
                Ok(())
            })?;
        }
        if visits.is_empty() { Ok(()) } else { self.send(Piece::Rollups(visits)) }
    }

    fn visit(&self, decoder: &mut Decoder, time: Timestamp, ids: &Ids) -> Result<Visit> {
        Ok(Visit {
            time,
            link: decoder.link(&self.db, ids.link)?.link.clone(),
            origin: decoder.origin(&self.db, ids)?,
            target: decoder.target(&self.db, ids.target)?,
            visitors: Visitors::Counted(0),
            count: 1,
        })
    }

    fn send(&self, piece: Piece) -> Result<()> {
        self.pieces.blocking_send(piece).map_err(|_| "the move has stopped".into())
    }
}

fn link(row: &Row<'_>) -> Result<LinkRef> {
    let slug = Slug::from_stored(row.get_ref(1)?.as_str()?);
    Ok(LinkRef { key: Key { domain: DomainId(row.get(0)?), slug }, generation: row.get(2)? })
}

fn entry(row: &Row<'_>) -> Result<CatalogueEntry> {
    let link = link(row)?;
    let version = version_in(row.get_ref(3)?.as_blob()?, link.generation)?;
    let tags = serde_json::from_str(row.get_ref(6)?.as_str()?)?;
    Ok(CatalogueEntry {
        link,
        version,
        link_id: row.get(4)?,
        owner: row.get(5)?,
        tags,
        listing: listing_in(row, 7)?,
    })
}
