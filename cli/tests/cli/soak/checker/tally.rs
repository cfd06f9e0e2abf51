//! How many visits there were, and how many of those through an edge were served.

use std::fmt;
use std::time::Duration;

use super::{Breach, Finding};
use crate::soak::ledger::{Endpoint, Reply, Visit};

/// One failure in this many is 99.99%. With fewer visits, that cannot be shown.
const VISITS_PER_FAILURE: usize = 10_000;
const FAILURES_SHOWN: usize = 10;

#[derive(Default)]
pub(crate) struct Tally {
    direct: usize,
    served: usize,
    failures: Vec<String>,
    /// 404 for a link that was still on its way from the other region: neither served nor failed.
    early: usize,
    /// Served, with what a node without a lease or a copy not yet purged still had.
    behind: usize,
    slowest: Duration,
}

impl Tally {
    /// `lag` is how the reply falls short of what the region's API owed then.
    pub(super) fn add(&mut self, visit: &Visit, lag: Option<Breach>) {
        let Endpoint::Edge(_) = visit.place else { return self.direct += 1 };
        self.slowest = self.slowest.max(visit.during.end - visit.during.start);
        match (&visit.reply, lag) {
            (Reply::Unavailable, _) | (_, Some(Breach::Lost | Breach::Wrong)) => {
                self.failures.push(format!("\n    {visit:?}"));
            }
            (Reply::Missing, _) => self.early += 1,
            _ => {
                self.served += 1;
                self.behind += usize::from(lag.is_some());
            }
        }
    }

    pub(super) fn shortfall(&self) -> Option<Finding> {
        let (failed, all) = (self.failures.len(), self.served + self.failures.len());
        (all < VISITS_PER_FAILURE * failed.max(1)).then(|| {
            let first = self.failures[..failed.min(FAILURES_SHOWN)].concat();
            Finding(Breach::Unavailable, format!("{failed} of {all} visits failed{first}"))
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { direct, served, early, behind, slowest, .. } = self;
        let (failed, all) = (self.failures.len(), served + self.failures.len());
        let available = 100.0 * *served as f64 / all as f64;
        writeln!(out, "reads from nodes and APIs: {direct}")?;
        write!(out, "visits through the edges: {all}, of which {failed} failed: ")?;
        writeln!(out, "{available:.4}% available, and the slowest took {slowest:.1?}")?;
        write!(out, "within the bounds: {behind} of them showed an earlier write, ")?;
        write!(out, "and {early} more came before their link had crossed from the other region")
    }
}
