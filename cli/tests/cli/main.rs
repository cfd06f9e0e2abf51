//! The real program, in processes of its own, on loopback.

mod api;
mod commands;
mod crashes;
mod datacenters;
mod feed;
mod grpc;
mod harness;
mod healing;
mod lifecycle;
mod planes;
mod regions;
mod settings;
mod snapshots;
mod stores;
