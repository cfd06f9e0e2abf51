//! A file beside an SQLite store that `atalho store copy` has left behind. Without it, a command that
//! lacks the new `--store` would serve the old links, or back them up over the last good backup.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use atalho_controlplane::write_private;
use atalho_store_sqlite::Sqlite;

fn marker_of(store: &Path) -> PathBuf {
    store.with_added_extension("moved")
}

/// Notes the URL that `store` has moved `to`.
pub(super) fn mark(store: &Path, to: &str) -> anyhow::Result<()> {
    let marker = marker_of(store);
    write_private(&marker, |file| writeln!(file, "{to}"))
        .with_context(|| format!("the copy is whole, but {} cannot be written", marker.display()))
}

/// Fails if `store` has moved. Once it is gone from its place, the marker goes too.
pub(super) fn check_not_moved(store: &Path) -> anyhow::Result<()> {
    let marker = marker_of(store);
    let cannot = |verb: &str| format!("cannot {verb} {}", marker.display());
    match fs::read(&marker) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).with_context(|| cannot("read")),
        Ok(_) if Sqlite::is_missing(store) => {
            fs::remove_file(&marker).with_context(|| cannot("delete"))
        }
        Ok(to) => bail!(
            "the store {} has moved to {}: set `store` to that, or give --store. To go back to the old one, which \
             lacks every later change, delete {}",
            store.display(),
            String::from_utf8_lossy(&to).trim(),
            marker.display()
        ),
    }
}
