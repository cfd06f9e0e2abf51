//! The `atalho` program: flags and configuration, and the wiring of the other crates.

mod args;
mod clicks;
mod client;
mod cluster;
mod config;
mod credentials;
mod domain;
mod events;
mod export;
mod import;
mod link;
mod moderation;
mod output;
mod owner;
mod serve;
mod snapshot;
mod stats;
mod store;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use args::{Cli, Command};
use output::Output;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Rows are allocated on one thread and freed on another, which took glibc's a third of an import's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A bug in one thread must not leave the others serving as if all were well.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    let Cli { command, json, log_level, .. } = config::parse().unwrap_or_else(|error| error.exit());
    let logs = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let logs = logs.with_ansi(io::stderr().is_terminal()).log_internal_errors(false);
    // Below warnings, the stores' drivers tell of every connection and credential.
    let levels =
        Targets::new().with_default(log_level.min(Level::WARN)).with_target("atalho", log_level);
    tracing_subscriber::registry().with(logs).with(levels).init();
    atalho_protocol::choose_crypto();

    let output = Output { json };
    let outcome = match command {
        Command::Up(up) => serve::up(*up, output),
        Command::Control(control) => serve::control(*control, output),
        Command::Node(node) => serve::node(*node, output),
        Command::Link(link) => link::run(*link, output),
        Command::Import(import) => import::run(*import, output),
        Command::Export(export) => export::run(*export),
        Command::Stats(stats) => stats::run(*stats, output),
        Command::Clicks(clicks) => clicks::run(clicks, output),
        Command::Events(events) => events::watch(events, output),
        Command::Webhook(webhook) => events::webhook(webhook, output),
        Command::Key(key) => owner::key(*key, output),
        Command::Owner(owner) => owner::owner(owner, output),
        Command::Domain(domain) => domain::run(*domain, output),
        Command::Block(block) => moderation::block(block, output),
        Command::Audit(audit) => moderation::audit(audit, output),
        Command::Region(region) => cluster::region(region, output),
        Command::Status(api) => cluster::status(api, output),
        Command::Store(command) => store::run(*command, output),
        Command::Snapshot(command) => snapshot::run(command, output),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) => {
            error.downcast_ref::<clap::Error>().inspect(|usage| usage.exit());
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
