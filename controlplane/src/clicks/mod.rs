//! The tables of clicks.
//!
//! A node's batch and an edge's log go into a region's `inbox` as often as they are sent. One worker
//! there takes each once, by its `ledger`, and adds it to the rows in `days`.

mod counts;
mod days;
mod inbox;
mod ledger;

pub(crate) use counts::{BOTS, Breakdown, CLICKS, Counts, REFUSALS};
pub(crate) use days::{ClickCounts, Counted, Day, DayKey, DayRow, Facet, Figures, TOP_LINKS_MAX};
pub(crate) use inbox::{Inbox, PIECE_TALLIES, Piece, Receipt, Tally};
pub(crate) use ledger::Ledger;
