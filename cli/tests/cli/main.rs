//! The real program, in processes of its own, on loopback.

mod abuse;
mod api;
mod audit;
mod bulk;
mod commands;
mod crashes;
mod datacenters;
mod domains;
mod feed;
mod grpc;
mod harness;
mod healing;
mod lifecycle;
mod owners;
mod planes;
mod regions;
mod roles;
mod settings;
mod snapshots;
mod stores;
