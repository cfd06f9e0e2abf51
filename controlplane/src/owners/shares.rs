//! Each owner's share of a control plane. An owner who sends too much waits in a queue of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::error::{ApiError, Code};

/// A quarter of the control plane's calls, and half of its links under way.
const CALLS_MAX: usize = 1024;
const LINKS_MAX: usize = 8192;
/// Eight of the largest bodies, being read or answered.
const BODY_BYTES_MAX: usize = 128 << 20;
/// Links that one owner has at the store at once, when it is alone and when it is not. Another's
/// write waits behind these, and behind no more.
const TURNS_ALONE: u32 = 512;
const TURNS_IN_COMPANY: u32 = 16;
const COMPANY_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Shares {
    /// Only owners with a key get here, so the policies bound this.
    all: Mutex<HashMap<String, Share>>,
    /// Who took a turn last and when, and when anyone else did.
    latest: Mutex<(String, Option<Instant>, Option<Instant>)>,
}

#[derive(Clone)]
pub(crate) struct Share {
    calls: Arc<Semaphore>,
    links: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

type Room = Result<OwnedSemaphorePermit, ApiError>;

impl Shares {
    pub(crate) fn of(&self, owner: &str) -> Share {
        let mut all = self.all.lock();
        let new = || {
            let sizes = [CALLS_MAX, LINKS_MAX, BODY_BYTES_MAX, TURNS_ALONE as usize];
            let [calls, links, body_bytes, turns] =
                sizes.map(|size| Arc::new(Semaphore::new(size)));
            Share { calls, links, body_bytes, turns }
        };
        all.get(owner)
            .cloned()
            .unwrap_or_else(|| all.entry(owner.into()).or_insert_with(new).clone())
    }

    /// Waits until `owner` may go to the store with one more link.
    pub(crate) async fn turn(&self, owner: &str) -> Option<OwnedSemaphorePermit> {
        let in_company = {
            let (last, last_at, other_at) = &mut *self.latest.lock();
            if last != owner {
                (*last, *other_at) = (owner.into(), *last_at);
            }
            *last_at = Some(Instant::now());
            other_at.is_some_and(|at| at.elapsed() < COMPANY_LASTS)
        };
        let weight = if in_company { TURNS_ALONE / TURNS_IN_COMPANY } else { 1 };
        self.of(owner).turns.acquire_many_owned(weight).await.ok()
    }
}

impl Share {
    pub(crate) fn room_for_a_call(&self) -> Room {
        take(&self.calls, 1, "calls")
    }

    pub(crate) fn room_for_links(&self, links: usize) -> Room {
        take(&self.links, links, "links")
    }

    pub(crate) fn room_for_body(&self, bytes: usize) -> Room {
        take(&self.body_bytes, bytes, "large requests")
    }
}

fn take(room: &Arc<Semaphore>, amount: usize, what: &str) -> Room {
    let taken = room.clone().try_acquire_many_owned(amount.try_into().unwrap_or(u32::MAX));
    taken.map_err(|_| {
        Code::RateLimited.because(format_args!("this owner has too many {what} under way"))
    })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_has_the_store_to_itself_only_while_nobody_else_wants_it() {
        let shares = Shares::default();
        let turn = |owner| tokio::task::unconstrained(shares.turn(owner)).now_or_never();
        let flood = || Vec::from_iter(std::iter::from_fn(|| turn("flood")));
        let held = flood();
        assert!(held.len() == TURNS_ALONE as usize && turn("quiet").is_some());
        drop(held);
        assert_eq!(flood().len(), TURNS_IN_COMPANY as usize);
        tokio::time::advance(COMPANY_LASTS).await;
        assert_eq!(flood().len(), TURNS_ALONE as usize);

        let _all = shares.of("flood").room_for_links(LINKS_MAX).unwrap();
        assert_eq!(shares.of("flood").room_for_links(1).unwrap_err().code, Code::RateLimited);
        assert!(shares.of("quiet").room_for_links(1000).is_ok());
    }
}
