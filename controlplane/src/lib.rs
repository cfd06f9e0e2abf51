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

mod api;
mod audit;
mod backup;
mod clicks;
mod delivery;
mod error;
mod feed;
mod feed_replica;
#[cfg(test)]
mod fixture;
mod fleet;
mod folder;
mod handles;
mod metrics;
mod peers;
mod purge;
mod repo;
mod schema;
mod server;
mod services;
mod settings;
#[cfg(test)]
mod simulation;
mod workers;

pub use api::{Port, serve_ops};
pub use atalho_replication::region_name;
pub use backup::{BackupReader, Summary, TransferError, back_up, copy_store};
pub use error::StartError;
pub use folder::{DataFolder, write_private};
pub use peers::{Reach, reach_peers};
pub use schema::TABLES;
pub use server::{ControlPlane, Launcher, Listeners, recover_admin_key};
pub use services::{LogExcerpt, imported_link, split_edge_log};
pub use settings::{Scanner, Settings};
