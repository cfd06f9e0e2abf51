//! The SQLite file of clicks, on its way into a backup or out of one.

use std::fs::File;
use std::io;

use atalho_analytics::{Engine, LinkRef, Sqlite};
use tempfile::TempDir;

use super::TransferError;

/// A file of clicks that lies beside the server's own until it is dropped.
pub(super) struct StagedClicks {
    clicks: Sqlite,
    _folder: TempDir,
}

impl StagedClicks {
    /// An empty one.
    pub(super) fn beside(clicks: &Sqlite) -> io::Result<Self> {
        let beside = clicks.path().with_file_name("");
        let folder =
            tempfile::Builder::new().prefix(".atalho-").suffix(".partial").tempdir_in(beside)?;
        let path = folder.path().join("clicks.db");
        // SQLite would let anyone read it.
        crate::folder::write_private(&path, |_| io::Result::Ok(()))?;
        Ok(Self { clicks: Sqlite::new(path, String::new()), _folder: folder })
    }

    pub(super) async fn copy_of(clicks: &Sqlite) -> Result<Self, TransferError> {
        let staged = Self::beside(clicks).map_err(failed)?;
        clicks.copy_to(staged.clicks.path()).await.map_err(failed)?;
        Ok(staged)
    }

    pub(super) fn open_to_fill(&self) -> io::Result<File> {
        File::options().write(true).open(self.clicks.path())
    }

    /// The file without the visits of the `erased` links, and without the catalogue, which is
    /// made anew from the store that it is restored to.
    pub(super) async fn without(self, erased: Vec<LinkRef>) -> Result<File, TransferError> {
        let (path, clicks) = (self.clicks.path().to_owned(), self.clicks);
        let redacted = async {
            clicks.erase(erased).await?;
            clicks.clear_catalogue().await?;
            clicks.overwrite_erased().await?;
            clicks.close().await
        };
        redacted.await.map_err(failed)?;
        File::open(path).map_err(failed)
    }
}

fn failed(cause: impl ToString) -> TransferError {
    TransferError::Clicks(cause.to_string())
}
