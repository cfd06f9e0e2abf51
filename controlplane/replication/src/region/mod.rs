//! What is known of regions: who is a member, which slots each holds, and who writes there. No I/O.

pub(crate) mod listing;
pub(crate) mod membership;
pub(crate) mod roster;
mod slots;

pub(crate) use listing::Listing;
pub use listing::{Listed, Seal};
pub use membership::{Membership, State, region_name};
pub use roster::Roster;
pub(crate) use roster::{Checkpoint, Mark};
pub(crate) use slots::Slot;
pub use slots::Slots;
