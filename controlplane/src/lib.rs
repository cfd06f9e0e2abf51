//! The control plane: it writes links to the store, logs each change, and feeds the nodes.
//!
//! - `service` is what callers reach, through the thin REST and gRPC adapters in `api`. Its calls
//!   are in `links`, `owners`, `domains`, `abuse` and `trail`.
//! - `life` moves links on after their end, and `tokens` draws and reuses their slugs.
//! - `policy` holds keys, quotas, domains and blocks in memory.
//! - `log` numbers every change, and recovers what a dead writer left half done.
//! - `feed` sends shards and deltas to nodes; `leases` and `siblings` make a write wait for the
//!   region's healthy ones.
//! - `edge` purges the caches in front of them.
//! - `clicks` adds up what nodes and edges have counted, and `events` sends the trail out.
//! - `region` decides where a key may be claimed, and `peer` carries changes between control planes.
//! - `db`, `cluster`, `queue` and `record` declare what is in the store.
//! - `transfer` takes all of that to another store, or to a file and back.
//! - `erasure` takes an erased link out of all of that.
//! - `folder` and `fork` keep a store from being mistaken for another, and `clock` a time.
//! - `fleet` and `health` say how the nodes and the control planes are doing.
//! - `instance` joins all that, and `plane` gives it sockets and a disk.

mod abuse;
mod api;
mod clicks;
mod cluster;
mod domains;
mod edge;
mod erasure;
mod error;
mod events;
mod feed;
#[cfg(test)]
mod fixture;
mod fleet;
mod folder;
mod fork;
mod health;
mod instance;
mod leases;
mod life;
mod links;
mod log;
mod metrics;
mod owners;
mod peer;
mod plane;
mod policy;
mod region;
mod schema;
mod service;
mod settings;
mod siblings;
#[cfg(test)]
mod simulation;
mod tokens;
mod trail;
mod transfer;

pub use api::{Port, serve_ops};
pub use clicks::{LogExcerpt, split_edge_log};
pub use error::StartError;
pub use folder::{DataFolder, write_private};
pub use links::imported_link;
pub use owners::recover_admin_key;
pub use peer::{Reach, reach_peers};
pub use plane::{ControlPlane, Launcher, Listeners};
pub use region::region_name;
pub use schema::TABLES;
pub use settings::{Scanner, Settings};
pub use transfer::{BackupReader, Summary, TransferError, back_up, copy_store};
