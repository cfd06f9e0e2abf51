//! Who is calling, what they may do, and how much of it.

mod first_key;
mod keys;
mod quota;
mod rates;
mod sessions;
mod shares;

pub use first_key::recover_admin_key;
pub(crate) use quota::{Usage, UsageRow, counted_for, over_quota};
pub(crate) use rates::Rates;
pub(crate) use sessions::{SignOuts, SignedToken, SpentToken};
pub(crate) use shares::Shares;
