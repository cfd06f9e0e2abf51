//! The policies, in the store and in memory.

mod book;
mod salvage;
mod stored;

pub(crate) use book::Policies;
pub(crate) use stored::PolicyRow;
