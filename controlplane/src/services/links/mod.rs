//! The calls that concern links.

mod change;
mod claim;
mod countries;
mod create;
mod idempotency;
mod password;
pub(crate) mod read;
pub(crate) mod update;

pub(crate) use change::{Action, ChangeRequest, LinkEditor};
pub(crate) use claim::Claims;
pub(crate) use countries::{CountryCheck, remarks_on_countries};
pub(crate) use create::{BATCH_LINKS_MAX, LinkCreator};
pub(crate) use idempotency::IdempotencyRow;
pub(crate) use password::PasswordHasher;
