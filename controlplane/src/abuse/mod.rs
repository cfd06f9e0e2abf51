//! Stopping links in bulk, and finding those that need it.

mod blocks;
mod scanner;

pub(crate) use scanner::Suspect;
