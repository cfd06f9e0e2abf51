//! Moving all that a SQLite file has to ClickHouse.
//!
//! Rollups go in numbered pieces, and each row is marked with its file and piece. A piece takes
//! back what an earlier run left under its mark, in the same commit. So the last run decides,
//! however the file has changed. Everything else counts once however often it comes.

use foldhash::HashSet;
use tokio::sync::mpsc;

use super::commit::Stage;
use super::database::Database;
use super::erase::NOT_ERASED;
use super::row::{Row, parse_link};
use super::{ClickHouse, LONG_DEADLINE, Result, catalogue, erase};
use crate::engine::EngineError;
use crate::query::Position;
use crate::sqlite::{Piece, Sqlite};
use crate::visit::{LinkRef, Visit};

/// The low bits of a mark are the piece, and the others the file.
const PIECE_BITS: u32 = 24;

/// Adds everything in `from` but its offsets to `to`, and returns the number of visits. It leaves
/// the file as it is, and can be run again, on that same file and not on a copy, after a failure or
/// more clicks. `on_progress` gets the number of visits since its last call.
pub async fn move_clicks(
    from: &Sqlite,
    to: &ClickHouse,
    on_progress: impl Fn(u64),
) -> Result<u64, EngineError> {
    let file = (from.identity().await? | 1) << PIECE_BITS;
    let mut transfer = Transfer { file, ..Transfer::default() };
    let (sender, mut pieces) = mpsc::channel(1);
    let copy = async {
        while let Some(piece) = pieces.recv().await {
            let (before, transfer) = (transfer.visits, &mut transfer);
            let work =
                |db| async move { transfer.copy(&db, piece).await.map(|()| transfer.visits) };
            on_progress(to.server.run(LONG_DEADLINE, work).await? - before);
        }
        Ok(())
    };
    tokio::try_join!(from.dump(sender), copy)?;
    to.server.run(LONG_DEADLINE, |db| async move { transfer.finish(&db).await }).await
}

#[derive(Default)]
struct Transfer {
    /// The mark of its first piece.
    file: u64,
    /// In either place.
    erased: HashSet<LinkRef>,
    /// How many have been copied.
    pieces: u64,
    visits: u64,
    clicks: u64,
}

impl Transfer {
    async fn copy(&mut self, db: &Database, piece: Piece) -> Result<()> {
        match piece {
            Piece::Erased(links) => erase::erase(db, &links).await?,
            Piece::Entries(entries) => catalogue::put(db, entries).await?,
            Piece::LastPosition(last) => {
                let erased =
                    db.query("SELECT link FROM erased").await?.fetch_all::<String>().await?;
                self.erased = erased.iter().map(|link| parse_link(link)).collect::<Result<_>>()?;
                // Later clicks must come after the place of every reader of the file.
                while !Stage::begin_rewrite(db).await?.commit(last).await? {}
            }
            Piece::Rollups(visits) => {
                self.replace(db, self.file + self.pieces, &visits).await?;
                let kept = visits.iter().filter(|visit| !self.erased.contains(&*visit.link));
                self.visits += kept.map(|visit| u64::from(visit.count)).sum::<u64>();
                self.pieces += 1;
            }
            Piece::Clicks(clicks) => {
                let rows = clicks.iter().map(|(position, visit)| Row::click(visit, position.0));
                self.add(db, rows.collect()).await?;
                let kept = clicks.iter().filter(|(_, visit)| !self.erased.contains(&*visit.link));
                self.clicks += kept.count() as u64;
            }
            Piece::Misses(misses) => self.add(db, misses.iter().map(Row::miss).collect()).await?,
            Piece::Batches(batches) => {
                let rows = batches.iter().map(|(id, taken, until)| Row::batch(id, *taken, *until));
                self.add(db, rows.collect()).await?;
            }
        }
        Ok(())
    }

    async fn add(&self, db: &Database, rows: Vec<Row<'_>>) -> Result<()> {
        // A stage must not be empty, and the rows may all be of erased links.
        let stage = Stage::begin(db, Vec::new()).await?;
        let mut rows = Vec::from_iter(rows.into_iter().map(|row| row.moved(self.file)));
        rows.push(Row::batch("#moved", 0, atalho_link::Timestamp::ZERO));
        stage.add(rows).await?;
        stage.commit(Position::default()).await.map(drop)
    }

    /// Puts `visits` in the place of the rollups that have this mark.
    async fn replace(&self, db: &Database, mark: u64, visits: &[Visit]) -> Result<()> {
        loop {
            let stage = Stage::begin_rewrite(db).await?;
            let held = format!("rollups WHERE moved = {mark}");
            stage.add_rollups("visitor, -people, -count", &held).await?;
            stage
                .add(visits.iter().map(|visit| Row::visit(visit, 0).moved(mark)).collect())
                .await?;
            if stage.commit(Position::default()).await? {
                return Ok(());
            }
        }
    }

    /// Takes back the further pieces of an earlier run, and checks that all has arrived.
    async fn finish(self, db: &Database) -> Result<u64> {
        // An earlier run may have brought links that were erased since.
        erase::overwrite(db).await?;
        let (first, last) = (self.file, self.file | ((1 << PIECE_BITS) - 1));
        let ours = format!("WHERE moved BETWEEN {first} AND {last} AND {NOT_ERASED}");
        let further = format!(
            "SELECT DISTINCT moved FROM rollups {ours} AND moved >= {}",
            first + self.pieces
        );
        for mark in db.query(&further).await?.fetch_all().await? {
            self.replace(db, mark, &[]).await?;
        }
        let visits = format!("SELECT toUInt64(sum(count)) FROM rollups {ours}");
        let visits: u64 = db.query(&visits).await?.fetch_one().await?;
        if visits != self.visits {
            return Err(format!("it has {visits} of the file's {} visits", self.visits).into());
        }
        // An earlier run may have brought some that the file has dropped since.
        let clicks = format!("SELECT count() FROM clicks FINAL {ours}");
        let clicks: u64 = db.query(&clicks).await?.fetch_one().await?;
        if clicks < self.clicks {
            return Err(
                format!("it has {clicks} of the file's {} single clicks", self.clicks).into()
            );
        }
        Ok(visits)
    }
}
