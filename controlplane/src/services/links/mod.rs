//! The calls that concern links.

mod bulk;
mod change;
mod claim;
mod countries;
mod create;
mod idempotency;
mod list;
mod password;
mod qr;
mod read;
mod update;

pub(crate) use change::{Action, LinkEditor, Wanted};
pub(crate) use claim::Claims;
pub(crate) use countries::{CountryCheck, remarks_on_countries};
pub(crate) use create::{BATCH_LINKS_MAX, LinkCreator};
pub(crate) use idempotency::IdempotencyRow;
pub(crate) use password::PasswordHasher;
pub(crate) use read::LinkReader;
pub(crate) use update::LinkUpdater;
