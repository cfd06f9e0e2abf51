//! The audit trail's tables. An event goes into the log in the same entry as its change, and each
//! region's log consumer records it here from there.

mod history;
mod pages;

pub(crate) use history::{HistoryRow, LinkHistory};
pub(crate) use pages::{ConsumerOffset, EventPage, EventPages, LINGER, PARTITION_PAGES};
