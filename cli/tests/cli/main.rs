//! The real program, in processes of its own, on loopback.

mod api;
mod commands;
mod crashes;
mod feed;
mod grpc;
mod harness;
mod healing;
mod lifecycle;
mod settings;
mod snapshots;
