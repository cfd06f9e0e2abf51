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
mod watched;
mod workers;

pub use backend::{
    BadRow, Kind, Outcome, PURGE_AT, Page, REQUEST_ID, Range, Row, Segment, Store, StoreError,
    Table, json_field,
};
pub use clock::{Clock, PROBATION_MAX, Reading, Steady};
pub use coalesce::Coalesced;
pub use db::{Damage, Db, Numeral, Stored, all, as_text, from_row, json_bytes, text_bytes, to_row};
pub use process::{Process, TICK};
pub use queue::{Label, Parcel, Queue, QueueRow};
pub use watched::Watched;
pub use workers::Workers;
