//! What a node knows of a link's owner.

use std::num::NonZero;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Stands for an owner on the nodes, so that one rule can stop all of its links.
///
/// It is 64 bits of SHA-256. With fewer, someone could find a name that shares a victim's mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OwnerMark(pub NonZero<u64>);

impl OwnerMark {
    /// The owner of the first key. Its links have no mark, and so take less room.
    pub const UNMARKED: &str = "admin";

    /// The mark of the owner with this name.
    pub fn of(owner: &str) -> Option<Self> {
        let hash = (owner != Self::UNMARKED).then(|| Sha256::digest(owner))?;
        NonZero::new(u64::from_le_bytes(*hash.first_chunk()?)).map(Self)
    }
}
