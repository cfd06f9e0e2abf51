//! Why a control plane does not start.

use std::path::PathBuf;

use atalho_model::{ApiError, Code};
use atalho_replication::JoinError;
use atalho_store::StoreError;

/// Why a control plane does not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Join(JoinError),
    #[error(transparent)]
    Replica(#[from] atalho_snapshot::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("another control plane is using {}", .0.display())]
    Locked(PathBuf),
    #[error("there is no cluster to join in the store, or it has not been replicated here yet{0}")]
    NothingToJoin(String),
    #[error(
        "the store was left half filled: run that `atalho store copy` or `atalho restore` again"
    )]
    HalfCopied,
    #[error(
    "{} belongs to a cluster whose store is missing or empty ({store}). Put the store back, or fill it with \
     `atalho restore BACKUP`. To begin with no links, give an empty folder with --data", part.display()
)]
    StoreMissing { part: PathBuf, store: String },
    #[error(
    "{} belongs to another cluster than the store does. If the store is the right one, move that away: it is \
     made anew. If not, put the right store back, or run `atalho restore BACKUP`", .0.display()
)]
    ForeignPart(PathBuf),
    #[error(
    "{} is no key of the cluster in the store. If the store is the right one, move that file away, and run \
     `atalho key recover`", .0.display()
)]
    ForeignKey(PathBuf),
    #[error("{0}")]
    Refused(String),
}

impl From<ApiError> for StartError {
    fn from(error: ApiError) -> Self {
        match error.code {
            Code::Unavailable => StoreError::Unavailable(error.detail).into(),
            _ => Self::Refused(error.detail),
        }
    }
}

impl From<JoinError> for StartError {
    fn from(error: JoinError) -> Self {
        match error {
            JoinError::Store(error) => Self::Store(error),
            other => Self::Join(other),
        }
    }
}
