//! The sessions that are known to have ended.

use std::collections::BTreeSet;

use atalho_model::{Event, TokenId};
use parking_lot::Mutex;

/// Those that are kept in memory. The store has them all.
const SIGN_OUTS_MAX: usize = 100_000;

/// The sign-outs that the log has brought. Other regions get them sooner than their rows.
#[derive(Default)]
pub(crate) struct SignOuts(Mutex<BTreeSet<TokenId>>);

impl SignOuts {
    pub(crate) fn note<'a>(&self, events: impl Iterator<Item = &'a Event>) {
        for id in events.filter_map(Event::ended_session) {
            let mut all = self.0.lock();
            all.insert(id);
            if all.len() > SIGN_OUTS_MAX {
                all.pop_first();
            }
        }
    }

    pub(crate) fn has(&self, id: &TokenId) -> bool {
        self.0.lock().contains(id)
    }
}
