//! The SQLite file of clicks, as a backup holds it.

use std::error::Error;
use std::fs::File;

use atalho_analytics::{Engine, LinkRef, Sqlite};

/// A copy of `clicks` without the visits of the `erased` links, and without the catalogue, which
/// is made anew from the restored store. It lies beside the original until it is dropped.
pub(super) async fn copy_for_backup(
    clicks: &Sqlite,
    erased: Vec<LinkRef>,
) -> Result<File, Box<dyn Error + Send + Sync>> {
    let beside = clicks.path().with_file_name("");
    let folder =
        tempfile::Builder::new().prefix(".atalho-").suffix(".partial").tempdir_in(beside)?;
    let path = folder.path().join("clicks.db");
    // SQLite would let anyone read it.
    crate::folder::write_private(&path, |_| std::io::Result::Ok(()))?;
    let copy = clicks.copy_to(path.clone()).await?;
    copy.erase(erased).await?;
    copy.clear_catalogue().await?;
    copy.overwrite_erased().await?;
    copy.close().await?;
    Ok(File::open(path)?)
}
