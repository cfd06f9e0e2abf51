//! Links, their index, policies, spent tokens and imports' journals in the store, and the protocol by which a change
//! to a link or a policy is committed.

mod import_journal;
pub(crate) mod index;
mod key_state;
mod links;
pub(crate) mod policies;
mod routing;
mod scratch;
mod spent_tokens;

pub(crate) use import_journal::{Journal, JournalRow, check_import_id};
pub(crate) use key_state::KeyState;
pub(crate) use links::LinkRepo;
pub(crate) use routing::{KnownLinks, NO_SLUG, host_of};
pub(crate) use scratch::Scratch;
pub(crate) use spent_tokens::{CLOCK_ERROR, SpentToken, SpentTokens};
