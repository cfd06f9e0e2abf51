//! Why a control plane cannot join a cluster.

use atalho_store::StoreError;

/// Why a control plane cannot join the cluster in its store.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum JoinError {
    #[error(transparent)]
    Store(#[from] StoreError),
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
    #[error("cannot make the peers' key: {0}")]
    PeerKey(#[from] rcgen::Error),
}
