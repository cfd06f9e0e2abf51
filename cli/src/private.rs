//! Files that can hold a secret are for their owner's eyes only, however they come to be.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

const MODE: u32 = 0o600;

/// Creates a file or empties it. It may also be a device or a pipe.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(MODE).open(path)?;
    restrict(&file);
    Ok(file)
}

/// Comes before a secret is printed. A shell makes the file behind `>` readable by all.
pub(crate) fn restrict_standard_output() {
    io::stdout().as_fd().try_clone_to_owned().into_iter().for_each(|fd| restrict(&fd.into()));
}

fn restrict(file: &File) {
    let is_open = file
        .metadata()
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o077 != 0);
    if is_open && let Err(error) = file.set_permissions(Permissions::from_mode(MODE)) {
        tracing::warn!("others can read what is written, and that cannot be changed: {error}");
    }
}
