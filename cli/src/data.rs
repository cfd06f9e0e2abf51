//! The data folder, which servers fill and commands read.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

/// Its name in the data folder.
pub(crate) const DENY_FILE: &str = "deny.txt";

#[derive(Args)]
pub(crate) struct Data {
    /// The data folder [default: atalho in the XDG data folder]
    #[arg(long, global = true, env = "ATALHO_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Data {
    pub(crate) fn is_default(&self) -> bool {
        self.data.is_none()
    }

    /// What a command needs to mean the same folder.
    pub(crate) fn as_flag(&self) -> String {
        let path = self.path().ok().filter(|_| !self.is_default());
        path.map(|path| format!(" --data {}", crate::output::quoted(&path.to_string_lossy())))
            .unwrap_or_default()
    }

    /// The folder, made for its owner's eyes only if it is missing.
    pub(crate) fn create(&self) -> anyhow::Result<PathBuf> {
        let path = self.path()?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        created.with_context(|| format!("cannot create {}", path.display())).map(|()| path)
    }

    pub(crate) fn path(&self) -> anyhow::Result<PathBuf> {
        if let Some(path) = &self.data {
            return Ok(std::path::absolute(path)?);
        }
        let xdg = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
        let base = match xdg.filter(|path| path.is_absolute()) {
            Some(path) => path,
            None => std::env::home_dir()
                .context("there is no home folder; give --data")?
                .join(".local/share"),
        };
        Ok(std::path::absolute(base.join("atalho"))?)
    }
}
