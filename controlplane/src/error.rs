//! Why a control plane does not start.

use std::path::PathBuf;

use atalho_model::{ApiError, Code};
use atalho_store::StoreError;

/// Why a control plane does not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Replica(#[from] atalho_snapshot::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("another control plane is using {}", .0.display())]
    Locked(PathBuf),
    #[error(
        "the store has schema {found}, and this atalho reads up to schema {known}: upgrade atalho"
    )]
    NewerSchema { found: u32, known: u32 },
    #[error(
        "the store has no region named {asked:?}: start with --region {known}, or first run \
         `atalho region add {asked}`"
    )]
    UnknownRegion { asked: String, known: String },
    #[error(
        "region {region} writes to {theirs}, but this control plane would write to {ours}: \
         conditional puts hold within one of them only"
    )]
    OtherSite { region: String, theirs: String, ours: String },
    #[error(
        "region {region} is {state}; to bring it back, see that its store is up to date, and add it anew"
    )]
    RegionGone { region: String, state: &'static str },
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
