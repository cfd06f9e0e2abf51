//! Reading on from a cursor, through the logs of all writers.

use std::sync::Arc;

use atalho_link::RegionId;
use atalho_model::{EntryRow, Position};
use atalho_snapshot::{Cursor, Delta};
use bytes::Bytes;

use super::entry::Entry;
use super::{BATCH_BYTES, Log, ReadError};

/// An entry, or the opening or closing of a log, which have none.
pub struct LogStep(Position, Option<Arc<Entry>>);

impl LogStep {
    /// None for an opening or a closing.
    pub fn row(&self) -> Option<&EntryRow> {
        self.1.as_ref().map(|entry| &entry.row)
    }

    /// An opening has the number 1, and a closing [`Cursor::CLOSED`].
    pub fn position(&self) -> Position {
        self.0
    }

    /// Moves `cursor` past this step.
    pub fn advance_cursor(&self, cursor: &mut Cursor) {
        cursor.advance(self.0.writer, self.0.sequence);
    }

    fn into_delta(self) -> Bytes {
        let Self(Position { writer, sequence }, entry) = self;
        entry.map_or_else(
            || Delta::empty(writer, sequence).encode().into(),
            |entry| entry.delta.clone(),
        )
    }
}

impl Log {
    /// The next deltas after `cursor`, encoded. Moves the cursor past them.
    pub async fn read(&self, cursor: &mut Cursor) -> Result<Vec<Bytes>, ReadError> {
        let steps = self.follow(cursor, |_| true).await?;
        if let Some(LogStep(lost, _)) =
            steps.iter().find(|step| step.row().is_some_and(|row| row.is_damaged))
        {
            // Its links are in the store, from which whoever is below the floor gets them.
            self.state.with(|state| state.raise_floor(*lost, self.here));
            return Err(ReadError::BelowFloor);
        }
        steps.iter().for_each(|step| step.advance_cursor(cursor));
        Ok(steps.into_iter().map(LogStep::into_delta).collect())
    }

    /// The next steps after `cursor` in the logs of the `wanted` regions. None at their end.
    pub async fn follow(
        &self,
        cursor: &Cursor,
        wanted: impl Fn(RegionId) -> bool,
    ) -> Result<Vec<LogStep>, ReadError> {
        let behind = self.state.with(|state| {
            let behind = state
                .writers()
                .filter(|&(id, _)| wanted(id.region()) && cursor.get(id) < state.head.get(id));
            let ends = behind.map(|(id, w)| (id, state.end(id, w), state.head.get(id)));
            cursor.covers(&state.floor.only(&wanted)).then(|| Vec::from_iter(ends))
        });
        let mut behind = behind.ok_or(ReadError::BelowFloor)?;
        // Writes wait for our own region's deltas.
        behind.sort_by_key(|&(writer, ..)| writer.region() != self.here);
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for (writer, end, head) in behind {
            let at = |sequence| Position { writer, sequence };
            let mut last = cursor.get(writer);
            if last == 0 {
                steps.push(LogStep(at(1), None));
                last = 1;
            }
            if last < end && bytes < BATCH_BYTES {
                let entries = self.known_entries(at(last + 1)).await?;
                for entry in entries.into_iter().take_while(|entry| entry.position.sequence <= end)
                {
                    last += 1;
                    bytes += entry.delta.len();
                    steps.push(LogStep(entry.position, Some(entry)));
                }
            }
            if last >= end && head == Cursor::CLOSED {
                steps.push(LogStep(at(head), None));
            }
        }
        Ok(steps)
    }
}
