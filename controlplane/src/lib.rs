//! The control plane: it writes links to the store, logs each change, and feeds the nodes.
//!
//! - `links` is the service, and `api` its thin REST and gRPC adapters.
//! - `log` numbers every change, and recovers what a dead writer left half done.
//! - `feed` sends shards and deltas to nodes; `leases` makes a write wait for the healthy ones.
//! - `db`, `cluster`, `keys` and `record` declare what is in the store.

mod api;
mod cluster;
mod db;
mod error;
mod feed;
mod keys;
mod leases;
mod links;
mod log;
mod metrics;
mod plane;
mod record;
mod settings;

pub use error::StartError;
pub use plane::ControlPlane;
pub use settings::{PublicUrl, Settings};
