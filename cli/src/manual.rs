//! Man pages and completions, from the same declarations as `--help`.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Cli;
use crate::output::write_failed;

pub(crate) fn completions(shell: Shell) -> anyhow::Result<()> {
    // Given standard output itself, the generator would panic when that is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "atalho", &mut script);
    std::io::stdout().write_all(&script).map_err(write_failed)
}

pub(crate) fn pages(folder: &Path) -> anyhow::Result<()> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))
}
