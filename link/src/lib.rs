//! The vocabulary of atalho, and the rules that hold wherever its words are used.
//!
//! A [`Link`] maps a [`Key`] (a domain and a [`Slug`]) to a [`Target`]. A [`Token`] is a slug
//! drawn at random. Every change gives a link a higher [`Version`], and the higher version wins.
//! Text is parsed once, at the edge; the types carry the proof inward.

mod link;
mod path;
mod slug;
mod target;
mod time;
mod token;
mod version;

pub use link::{Behaviour, ForwardQuery, Link, NotAChoice, Redirect, State};
pub use path::{PathBuffer, Spellings};
pub use slug::{DomainId, Key, KeyRef, SLUG_BYTES_MAX, Slug, SlugError};
pub use target::{Schemes, TARGET_BYTES_MAX, Target, TargetError};
pub use time::{TimeError, Timestamp, Ttl, parse_duration};
pub use token::Token;
pub use version::{Change, RegionId, Version};
