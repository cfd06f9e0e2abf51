//! The control plane's storage layer, which knows nothing of links.
//!
//! [`Store`] is what a database must do. [`Db`] adds typed rows and compare-and-set, and [`Queue`] a
//! durable delay queue. [`Process`] supplies the clock, randomness and tasks, so that a simulation can.

mod backend;
mod clock;
mod coalesce;
#[cfg(feature = "conformance")]
pub mod conformance;
mod db;
mod process;
mod queue;
mod retry;
mod watched;

pub use backend::{
    BadRow, Kind, Outcome, PURGE_AT, Page, REQUEST_ID, Range, RegionRole, Row, Segment, Store,
    StoreError, Table, Writes, json_field,
};
pub use clock::{Clock, ClockReading, PROBATION_MAX, SteadyTime};
pub use coalesce::Coalesced;
pub use db::{
    Damage, Db, HexKey, Stored, as_text, from_row, json_bytes, text_bytes, to_row, try_join_bounded,
};
pub use process::{Process, TICK};
pub use queue::{BatchHandle, MessageBatch, Queue, QueueRow};
pub use retry::{WorkerStatus, backoff};
pub use watched::Watched;
