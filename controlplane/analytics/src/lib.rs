//! Clicks, and the catalogue that says whose links they are and finds links.
//!
//! An [`Engine`] takes batches of [`Visit`]s, each once. It keeps every redirect singly for a
//! retention, and for ever in rollups by the quarter hour, from which all stats come. [`Sqlite`]
//! needs no server, and [`ClickHouse`] serves several control planes. One conformance suite holds
//! each engine to a plain model.

mod calendar;
mod clickhouse;
mod engine;
mod listing;
mod query;
mod search;
mod sqlite;
mod visit;

pub use calendar::{Interval, QUARTER, Span, Zone, whole_days, whole_quarters};
pub use clickhouse::{ClickHouse, move_clicks};
pub use engine::{CatalogueEntry, Engine, EngineError, LOST_BEFORE, REBUILD, Retention};
pub use listing::{Listing, Spelling, Standing, Word};
pub use query::{Click, ClickPage, Dimension, Position, Query, Report, Scope, Totals};
pub use search::{Matches, Order, Paging, Rank, Search, StateAt};
pub use sqlite::Sqlite;
pub use visit::{Batch, Client, LinkRef, Miss, Origin, Visit, VisitKind, Visitors};
