//! Refuses a target that leads back to its own link through our short links.

use atalho_link::{Key, Link, PathBuffer, forward, forwardings};
use tokio::sync::{MutexGuard, OwnedMutexGuard};

use super::field_of;
use crate::error::{ApiError, InField};
use crate::service::Service;

/// Browsers give up at about this many redirects.
const HOPS_MAX: usize = 20;
/// With rules and splits, the ways branch.
const LINKS_MAX: usize = 200;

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
        if link.targets().all(|target| self.locate(target).is_none()) {
            return Ok(None);
        }
        let first_of_its_owner = self.shares.of(writer).chaining.lock_owned().await;
        let guard = (self.chaining.lock().await, first_of_its_owner);
        let mut followed = 0;
        for first in link.targets() {
            let (field, mut ways) = (field_of(link, first), vec![(first.to_owned(), 0)]);
            while let Some((target, hops)) = ways.pop() {
                let next = self.next_hops(&target, link).await?;
                let next =
                    next.ok_or("it leads back to this same link, in a loop").in_field(field)?;
                if next.is_empty() {
                    continue;
                }
                followed += 1;
                if hops == HOPS_MAX {
                    let cause = format_args!("it leads through more than {HOPS_MAX} short links");
                    return Err(ApiError::invalid(field, cause));
                } else if followed > LINKS_MAX {
                    let cause = format_args!("its ways branch into over {LINKS_MAX} short links");
                    return Err(ApiError::invalid(field, cause));
                }
                ways.extend(next.into_iter().map(|target| (target, hops + 1)));
            }
        }
        Ok(Some(guard))
    }

    /// None if `own` answers for the target.
    async fn next_hops(&self, target: &str, own: &Link) -> Result<Option<Vec<String>>, ApiError> {
        let Some((domain, path)) = self.locate(target) else { return Ok(Some(Vec::new())) };
        let keys = |path: &[u8]| -> Vec<Key> {
            let (mut buffer, folded) = (PathBuffer::default(), domain.served.case_insensitive);
            buffer
                .spellings(path, folded)
                .filter_map(|slug| domain.key(str::from_utf8(slug).ok()?).ok())
                .collect()
        };
        let forwarders = forwardings(path.as_bytes())
            .filter_map(|(slug, rest)| Some((keys(slug).into_iter().next()?, Some(rest))));
        let candidates = Vec::from_iter(
            keys(path.as_bytes()).into_iter().map(|key| (key, None)).chain(forwarders),
        );
        for (key, rest) in candidates {
            let answers = |link: &Link| {
                !link.behaviour.withdrawn
                    && (rest.is_none() || link.options.clauses().forward_path())
            };
            if key == own.key {
                if answers(own) {
                    return Ok(None);
                }
            } else if let Some(record) =
                self.instance.held(&key).await?.record.filter(|record| answers(&record.link))
            {
                let leads = record.leads(self.instance.process.now());
                let with_rest = |target: &str| {
                    let mut joined = Vec::new();
                    forward(target.as_bytes(), rest.unwrap_or_default(), &mut joined);
                    String::from_utf8_lossy(&joined).into()
                };
                return Ok(Some(record.link.targets().filter(|_| leads).map(with_rest).collect()));
            }
        }
        let detour = domain.served.detour(path.as_bytes());
        Ok(Some(Vec::from_iter(
            detour.map(|(url, keeps_path)| format!("{url}{}", if keeps_path { &path } else { "" })),
        )))
    }
}
