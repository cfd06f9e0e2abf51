//! The control plane's storage layer, which knows nothing of links.
//!
//! [`Store`] is what a database must do. [`Db`] adds typed rows and compare-and-set, and [`Queue`] a
//! durable delay queue. [`Process`] supplies the clock, randomness and tasks, so that a simulation can.

mod backend;
mod batcher;
mod clock;
mod coalesce;
#[cfg(feature = "conformance")]
pub mod conformance;
mod db;
mod process;
mod queue;
mod retry;
mod row;
mod watched;

pub use backend::{
    BadRow, Kind, Outcome, PURGE_AT, Page, REQUEST_ID, Range, RegionRole, Segment, Store,
    StoreError, Table, Writes, bytes_field, bytes_in, json_field,
};
pub use batcher::Batcher;
pub use clock::{Clock, ClockReading, PROBATION_MAX, SteadyTime};
pub use coalesce::Coalesced;
pub use db::{
    Damage, Db, HexKey, Packed, Stored, as_text, from_row, json_bytes, text_bytes, to_row,
    try_join_bounded,
};
pub use process::{Process, TICK};
pub use queue::{BatchHandle, MessageBatch, Queue, QueueRow};
pub use retry::{WorkerStatus, backoff};
pub use row::Row;
pub use watched::Watched;
