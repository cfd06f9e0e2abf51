//! Knowing a log again, so that each of its hits counts once however often it is sent.
//!
//! Each run of lines is one batch, named after its first request that can be read. A line in it
//! that failed leaves an empty batch of its own, a gap, which takes the hit if the line is mended.

use std::collections::BTreeMap;
use std::ops::Range;

use atalho_analytics::{Batch, Visit};
use atalho_link::Timestamp;
use atalho_model::{ApiError, sha256};

use crate::clicks::{ClickIntake, PIECE_VISITS};

/// What a line of a log came to.
pub(super) enum Line<T> {
    Hit(T),
    Ignored,
    Failed,
}

/// Up to [`PIECE_VISITS`] lines in a row.
pub(super) struct Piece<T> {
    /// Its id, and then those that it may have had before its first lines were mended.
    pub(super) ids: Vec<String>,
    /// The place of the request that gave it its id.
    pub(super) start: usize,
    pub(super) lines: Vec<Line<T>>,
}

/// The places, past the first, of requests that have given any piece its id. There are seldom any.
pub(super) struct Starts(BTreeMap<String, u64>);

impl Starts {
    pub(super) async fn read(intake: &ClickIntake) -> Result<Self, ApiError> {
        intake.taken((1..PIECE_VISITS).map(start_id).collect()).await.map(Self)
    }
}

impl<T> Piece<T> {
    pub(super) fn new() -> Self {
        Self { ids: Vec::new(), start: 0, lines: Vec::new() }
    }

    /// Notes the id of the request in the line that comes next.
    pub(super) fn note_request(&mut self, request: &str, starts: &Starts) {
        let place = self.lines.len();
        if self.ids.is_empty() {
            self.start = place;
        } else if starts.0.is_empty() || !starts.0.contains_key(&start_id(place)) {
            return;
        }
        self.ids.push(format!("{:.32}/{place}", sha256(request.as_bytes())));
    }

    fn places(&self, among: Range<usize>, is_wanted: fn(&Line<T>) -> bool) -> Vec<usize> {
        among.filter(|&place| self.lines.get(place).is_some_and(is_wanted)).collect()
    }
}

/// Counts the hits that have not been counted, all or none.
pub(super) async fn count(
    intake: &ClickIntake,
    pieces: Vec<Piece<Visit>>,
    remembered_until: Timestamp,
) -> Result<(), ApiError> {
    let ids = pieces.iter().flat_map(|piece| &piece.ids);
    let known = intake.taken(ids.flat_map(|id| [id.clone(), gaps_id(id)]).collect()).await?;
    let batch = |id, visits| Batch { id, visits, misses: Vec::new(), remembered_until };
    let (mut batches, mut perhaps_mended) = (Vec::new(), BTreeMap::new());
    for piece in pieces {
        // The last line of a log may be half written, so what follows the last hit is left open.
        let hits = piece.places(0..PIECE_VISITS, |line| matches!(line, Line::Hit(_)));
        let id = piece.ids.iter().find(|&id| known.contains_key(id)).or(piece.ids.first());
        let (Some(id), Some(&last)) = (id, hits.last()) else { continue };
        let taken = known.get(id).map_or(0, |&taken| taken.try_into().unwrap_or(usize::MAX));

        let gaps = piece.places(taken..last, |line| matches!(line, Line::Failed));
        let marks = gaps.iter().map(|&place| gap_id(id, place));
        let marks = marks.chain(gaps.first().map(|_| gaps_id(id)));
        batches.extend(marks.map(|mark| batch(mark, Vec::new())));
        if piece.start > 0 {
            let start = batch(start_id(piece.start), Vec::new());
            batches.push(Batch { remembered_until: Timestamp::MAX, ..start });
        }

        let visit = |line| if let Line::Hit(visit) = line { Some(visit) } else { None };
        let visits = Vec::from_iter(piece.lines.into_iter().take(last + 1).map(visit));
        if known.contains_key(&gaps_id(id)) {
            let old = hits.into_iter().filter(|&place| place < taken);
            perhaps_mended.extend(old.map(|place| (gap_id(id, place), visits[place].clone())));
        }
        batches.push(batch(id.clone(), visits));
    }
    for gap in intake.taken(perhaps_mended.keys().cloned().collect()).await?.into_keys() {
        let visits = Vec::from_iter(perhaps_mended.remove(&gap));
        batches.push(batch(gap, visits));
    }
    intake.accept_pieces(batches).await
}

fn start_id(place: usize) -> String {
    format!("#start/{place}")
}

/// Of the batch that says that a piece has any.
fn gaps_id(piece: &str) -> String {
    format!("{piece}/gaps")
}

fn gap_id(piece: &str, place: usize) -> String {
    format!("{piece}/gap/{place}")
}
