//! The `atalho` program: flags and configuration, and the wiring of the other crates.

mod args;
mod config;
mod credentials;
mod import;
mod link;
mod output;
mod serve;
mod snapshot;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use args::{Cli, Command};
use output::Output;

fn main() -> ExitCode {
    // A bug in one thread must not leave the others serving as if all were well.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    let Cli { command, json, log_level, .. } = config::parse().unwrap_or_else(|error| error.exit());
    let logs = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(log_level);
    logs.with_ansi(io::stderr().is_terminal()).with_target(false).log_internal_errors(false).init();

    let output = Output { json };
    let outcome = match command {
        Command::Up(up) => serve::up(*up, output),
        Command::Control(control) => serve::control(*control, output),
        Command::Node(node) => serve::node(*node, output),
        Command::Link(link) => link::run(*link, output),
        Command::Snapshot(command) => snapshot::run(command, output),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
