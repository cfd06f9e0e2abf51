//! The control plane: it writes links to the store, logs each change, and feeds the nodes.
//!
//! - `links` is the service, and `api` its thin REST and gRPC adapters.
//! - `log` numbers every change, and recovers what a dead writer left half done.
//! - `feed` sends shards and deltas to nodes; `leases` and `siblings` make a write wait for the
//!   region's healthy ones.
//! - `region` decides where a key may be claimed, and `peer` carries changes between control planes.
//! - `db`, `cluster`, `keys` and `record` declare what is in the store.
//! - `instance` joins all that, and `plane` gives it sockets and a disk.

mod api;
mod cluster;
mod copy;
mod db;
mod error;
mod feed;
mod instance;
mod keys;
mod leases;
mod links;
mod log;
mod metrics;
mod peer;
mod plane;
mod process;
mod record;
mod region;
mod settings;
mod siblings;
#[cfg(test)]
mod simulation;
mod watched;

pub use cluster::TABLES;
pub use copy::{CopyError, copy_store};
pub use error::StartError;
pub use plane::{ControlPlane, Listeners};
pub use region::region_name;
pub use settings::{PublicUrl, Settings};
