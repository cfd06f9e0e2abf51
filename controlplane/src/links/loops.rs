//! Refuses a target that leads back to its own link through our short links.

use atalho_link::{Key, Link, PathBuffer, Target};
use tokio::sync::{MutexGuard, OwnedMutexGuard};

use crate::error::ApiError;
use crate::service::Service;

/// Browsers give up at about this many redirects.
const HOPS_MAX: usize = 20;

impl Service {
    /// Follows the target as a node would answer it, through the store and never the network.
    ///
    /// If it is one of our short links, this returns a guard to hold until the link is written, so
    /// that two writes cannot each close half of a loop.
    pub(super) async fn refuse_loop(
        &self,
        link: &Link,
        writer: &str,
    ) -> Result<Option<(MutexGuard<'_, ()>, OwnedMutexGuard<()>)>, ApiError> {
        if self.locate(link.target.as_str()).is_none() {
            return Ok(None);
        }
        let first_of_its_owner = self.shares.of(writer).chaining.lock_owned().await;
        let guard = (self.chaining.lock().await, first_of_its_owner);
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
        let Some((domain, path)) = self.locate(target.as_str()) else {
            return Ok(None);
        };
        let keys: Vec<Key> = PathBuffer::default()
            .spellings(path.as_bytes(), domain.served.case_insensitive)
            .filter_map(|slug| domain.key(str::from_utf8(slug).ok()?).ok())
            .collect();
        for key in keys {
            if key == *own {
                return Err(ApiError::invalid("url", "it leads back to this same link, in a loop"));
            }
            if let Some(record) = self.instance.held(&key).await?.record {
                let live = record.link.behaviour.state(self.instance.process.now()).is_live();
                return Ok(live.then_some(record.link.target));
            }
        }
        let detour = domain.served.detour(path.as_bytes());
        Ok(detour.and_then(|(url, keeps_path)| {
            Target::from_stored(format!("{url}{}", if keeps_path { &path } else { "" }).as_bytes())
        }))
    }
}
