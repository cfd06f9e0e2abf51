//! What is measured: our programs, and the servers that they are held against.

mod api;
mod bare_cassandra;
mod bare_sqlite;
mod rivals;
mod server;
mod snapshot;
mod unit;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

pub(crate) use api::Api;
pub(crate) use bare_cassandra::BareCassandra;
pub(crate) use bare_sqlite::BareSqlite;
pub(crate) use rivals::{Field, Peer};
pub(crate) use server::{Cores, Cost, Server};
pub(crate) use snapshot::Snapshot;
pub(crate) use unit::Unit;

/// The `atalho` that was built beside this program, with a command and a data folder.
pub(crate) fn atalho(subcommand: &str, data: &Path) -> anyhow::Result<Command> {
    let mut command = Command::new(sibling("atalho")?);
    command.arg(subcommand).arg("--data").arg(data);
    Ok(command)
}

fn sibling(name: &str) -> anyhow::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// A program from Debian's `package`.
pub(crate) fn system_program(name: &str, package: &str) -> anyhow::Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    found.map(Command::new).with_context(|| format!("{name} is missing: apt-get install {package}"))
}

pub(crate) fn metric(ops: SocketAddr, name: &str) -> anyhow::Result<f64> {
    let text = agent().get(format!("http://{ops}/metrics")).call()?.body_mut().read_to_string()?;
    let value =
        text.lines().find_map(|line| line.strip_prefix(&format!("atalho_{name} "))?.parse().ok());
    value.with_context(|| format!("there is no metric {name}"))
}

pub(crate) fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).max_redirects(0).user_agent("").build().into()
}
