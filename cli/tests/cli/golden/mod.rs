//! What each release stored and promised, in `tests/golden`, held against today's program.
//!
//! Those folders are never written again: if one of these tests fails, the program is wrong.

mod contract;
mod exports;
mod kit;
mod layout;
mod nodes;
mod stores;

pub(crate) use kit::{Cql, MovableClock};
