//! The control plane's data and the rules that need nothing else: links, events, callers, policies
//! and log entries. Nothing here does I/O.

mod auth;
mod digest;
mod entry;
mod error;
mod event;
mod lifecycle;
mod paging;
mod policy;
mod public_url;
mod record;

pub use auth::{Actor, Caller, Role, TokenId, check_owner};
pub use digest::sha256;
pub use entry::{EntryRow, Intent, Item, PARTITION_ENTRIES, Position};
pub use error::{ApiError, Code, InField, PROBLEM_TYPE};
pub use event::{
    Bookmark, CLICKED, CREATED, ERASED, Event, Filter, Lane, Mark, PREFIX, SIGNED_OUT, Series,
    Totals, note,
};
pub use lifecycle::{Due, Lifetimes, Step, phase};
pub use paging::{EXAMINED_MAX, bad_token, given, page_size};
pub use policy::{
    ApiKey, BLOCK, DOMAIN, KEY, Policy, QUOTA, ShortDomain, Terms, WEBHOOK, Webhook, domain_name,
    name_in, public_name, strictest,
};
pub use public_url::PublicUrl;
pub use record::{Imported, Record, key_of, short_id};
