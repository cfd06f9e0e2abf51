//! The control plane's own replica, from which nodes get their shards. It follows the log like a
//! node, and is rebuilt from the store when it cannot.

mod rebuild;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use atalho_snapshot::{Cursor, Identity, Options, Replica, View};
pub(crate) use rebuild::rebuild;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// Views kept for comparing digests with a node that is a moment behind.
const HISTORY_VIEWS: usize = 64;
/// A view keeps a copy of each part of the overlay that has changed since, some 2 KB for a link.
const HISTORY_LOG_BYTES: u64 = 256 << 10;
pub(crate) const HISTORY_AGE: Duration = Duration::from_secs(1);
/// How long a request waits for the replica to reach its cursor.
const WAIT_MAX: Duration = Duration::from_secs(2);

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct FeedReplica {
    pub(super) folder: PathBuf,
    pub(super) options: Options,
    pub(super) identity: Identity,
    /// The latest views, newest last. None while the replica is being rebuilt.
    history: watch::Sender<VecDeque<(Instant, Arc<View>)>>,
}

impl FeedReplica {
    pub(crate) fn new(folder: PathBuf, options: Options, identity: Identity) -> Self {
        // Nobody looks links up here, so nothing is mapped.
        let options = Options { memory_bytes: 0, ..options };
        Self { folder, options, identity, history: watch::Sender::default() }
    }

    pub(crate) fn open(&self) -> Result<Replica, atalho_snapshot::Error> {
        Replica::open(&self.folder, self.options.clone())
    }

    pub(crate) fn view(&self) -> Option<Arc<View>> {
        self.history.borrow().back().map(|(_, view)| view.clone())
    }

    pub(super) async fn view_covering(&self, cursor: &Cursor) -> Option<Arc<View>> {
        let mut history = self.history.subscribe();
        let covered =
            history.wait_for(|views| views.back().is_some_and(|(_, v)| v.cursor().covers(cursor)));
        timeout(WAIT_MAX, covered).await.ok()?.ok()?.back().map(|(_, view)| view.clone())
    }

    pub(super) async fn view_at(&self, cursor: &Cursor) -> Option<Arc<View>> {
        self.view_covering(cursor).await?;
        let history = self.history.borrow();
        history.iter().rev().map(|(_, view)| view).find(|view| view.cursor() == cursor).cloned()
    }

    pub(crate) fn remember(&self, view: Arc<View>) {
        self.history.send_modify(|views| {
            views.retain(|(_, old)| view.log_bytes_since(old) < HISTORY_LOG_BYTES);
            views.retain(|(at, _)| at.elapsed() < HISTORY_AGE);
            views.drain(..views.len().saturating_sub(HISTORY_VIEWS - 1));
            views.push_back((Instant::now(), view));
        });
    }

    /// For the time that it is being rebuilt.
    pub(crate) fn forget_views(&self) {
        self.history.send_replace(VecDeque::new());
    }
}
