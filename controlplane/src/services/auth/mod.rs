//! API keys, and the sessions that stand for them.

mod keys;
mod sessions;

pub(crate) use keys::Keys;
pub(crate) use sessions::{Sessions, SignedToken};
