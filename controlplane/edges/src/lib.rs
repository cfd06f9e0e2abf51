//! How each vendor is asked to purge, and the limits that it states.
//!
//! A vendor's limits are for a whole account. Each of several services there gets an equal `share`.

mod cloudflare;
mod cloudfront;
mod fastly;
mod varnish;

use std::time::Duration;

use atalho_snapshot::Tag;

pub use cloudflare::{Cloudflare, Plan};
pub use cloudfront::CloudFront;
pub use fastly::Fastly;
pub use varnish::Varnish;

/// Longer than a dead node's lease, and than a change takes to another region.
const REPEAT_AFTER: Duration = Duration::from_secs(3);

fn texts(tags: &[Tag]) -> Vec<String> {
    tags.iter().map(Tag::to_string).collect()
}
