//! Refuses a target that leads back to its own link through our short links.

use atalho_link::{Key, Link, PathBuffer, Slug, Target};
use tokio::sync::MutexGuard;

use super::Links;
use crate::error::ApiError;

/// Browsers give up at about this many redirects.
const HOPS_MAX: usize = 20;

impl Links {
    /// Follows the target as a node would answer it, through the store and never the network.
    ///
    /// If it is one of our short links, this returns a guard to hold until the link is written, so
    /// that two writes cannot each close half of a loop.
    pub(super) async fn refuse_loop(
        &self,
        link: &Link,
    ) -> Result<Option<MutexGuard<'_, ()>>, ApiError> {
        if self.settings().public_url.path_of(link.target.as_str()).is_none() {
            return Ok(None);
        }
        let guard = self.chaining.lock().await;
        let mut target = link.target.clone();
        for _ in 0..HOPS_MAX {
            match self.next_hop(&target, &link.key).await? {
                Some(next) => target = next,
                None => return Ok(Some(guard)),
            }
        }
        Err(ApiError::invalid(
            "url",
            format_args!("it leads through more than {HOPS_MAX} short links"),
        ))
    }

    async fn next_hop(&self, target: &Target, own: &Key) -> Result<Option<Target>, ApiError> {
        let Some(path) = self.settings().public_url.path_of(target.as_str()) else {
            return Ok(None);
        };
        let slugs: Vec<Slug> = PathBuffer::default()
            .spellings(path.as_bytes())
            .filter_map(|slug| str::from_utf8(slug).ok()?.parse().ok())
            .collect();
        for key in slugs.into_iter().map(Key::from) {
            if key == *own {
                return Err(ApiError::invalid("url", "it leads back to this same link, in a loop"));
            }
            if let Some(record) = self.instance.held(&key).await?.record {
                let live = record.link.behaviour.state(self.instance.process.now()).is_live();
                return Ok(live.then_some(record.link.target));
            }
        }
        Ok(None)
    }
}
