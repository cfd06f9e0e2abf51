//! `atalho config check`.

use std::path::Path;

use clap::Subcommand;

use crate::output::Output;
use crate::serve::Setup;

#[derive(Subcommand)]
pub(crate) enum Check {
    /// Check the settings, and the files that they name, as a server would. It opens no port
    Check(Setup),
}

pub(crate) fn run(
    Check::Check(setup): Check,
    file: Option<&Path>,
    output: Output,
) -> anyhow::Result<()> {
    let server = setup.server();
    tokio::runtime::Runtime::new()?.block_on(setup.check())?;
    let source = file.map_or("The settings are".into(), |file| format!("{} is", file.display()));
    output.result(
        &serde_json::json!({"good": true, "for": server.name()}),
        format_args!("{source} good for `atalho {}`.", server.name()),
    )
}
