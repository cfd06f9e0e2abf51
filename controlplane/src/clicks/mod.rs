//! Clicks, from a node's batch or an edge's log to the stats.
//!
//! Both go into a region's `inbox` as often as they are sent. One worker there, in `fold`, takes
//! each once and adds it to the rows in `days`, which `stats` reads.

mod counts;
mod days;
mod edge_log;
mod fold;
mod inbox;
mod stats;

pub(crate) use days::DayRow;
pub use edge_log::{LogExcerpt, split_edge_log};
pub(crate) use fold::Ledger;
pub(crate) use inbox::{Inbox, Receipt};
