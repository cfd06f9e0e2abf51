//! The real program, in processes of its own, on loopback.

mod abuse;
mod api;
mod audit;
mod bulk;
mod clicks;
mod commands;
mod crashes;
mod datacenters;
mod domains;
mod edge_logs;
mod events;
mod feed;
mod grpc;
mod harness;
mod healing;
mod kafka;
mod lifecycle;
mod owners;
mod planes;
mod purges;
mod regions;
mod roles;
mod settings;
mod snapshots;
mod stores;
mod varnish;
