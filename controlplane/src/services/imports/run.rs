//! What the calls of one pass over a file must know of each other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use atalho_model::{ApiError, Code, ShortDomain};
use atalho_store::Process;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::repo::Scratch;

const KEPT_FOR: Duration = Duration::from_secs(5 * 60);
/// One more takes the place of that owner's least recent.
const RUNS_OF_AN_OWNER_MAX: usize = 8;
const RUNS_MAX: usize = 64;

pub(super) struct Run {
    /// In a dry run, what would have been written. With `update`, also the links that a row has left as they were.
    pub(super) links: Arc<Scratch>,
    /// In a dry run, what each owner with a quota would have gained, and the domains that would have been created.
    pub(super) added: Mutex<HashMap<String, i64>>,
    pub(super) domains: Mutex<Vec<Arc<ShortDomain>>>,
}

/// An owner, and the name of a run.
type Name = (String, String);
/// A run, and the time of its last call.
type Used = (Arc<Run>, Instant);

#[derive(Clone, Default)]
pub(super) struct Runs(Arc<Mutex<HashMap<Name, Used>>>);

impl Run {
    pub(super) fn new() -> Result<Arc<Self>, ApiError> {
        Ok(Arc::new(Self {
            links: Arc::new(Scratch::new()?),
            added: Mutex::default(),
            domains: Mutex::default(),
        }))
    }
}

impl Runs {
    pub(super) fn resume(&self, name: Name, process: &Process) -> Result<Arc<Run>, ApiError> {
        let mut all = self.0.lock();
        if let Some((run, used_at)) = all.get_mut(&name) {
            *used_at = Instant::now();
            return Ok(run.clone());
        }
        let own = Vec::from_iter(
            all.iter()
                .filter(|((owner, _), _)| *owner == name.0)
                .map(|(name, (_, at))| (*at, name.clone())),
        );
        if own.len() >= RUNS_OF_AN_OWNER_MAX
            && let Some((_, oldest)) = own.into_iter().min()
        {
            all.remove(&oldest);
        } else if all.len() >= RUNS_MAX {
            return Err(Code::Unavailable
                .because(format_args!("{RUNS_MAX} dry runs and updating imports are under way")));
        }
        let run = Run::new()?;
        all.insert(name.clone(), (run.clone(), Instant::now()));
        process.spawn(self.clone().expire(name));
        Ok(run)
    }

    async fn expire(self, name: Name) {
        let end = || self.0.lock().get(&name).map(|(_, used_at)| *used_at + KEPT_FOR);
        while let Some(end) = end().filter(|&end| end > Instant::now()) {
            sleep_until(end).await;
        }
        self.0.lock().remove(&name);
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn runs_are_few_and_forgotten_once_they_are_idle() {
        let (runs, process) = (Runs::default(), Process::real());
        let resume =
            |owner: usize, run: usize| runs.resume((owner.to_string(), run.to_string()), &process);
        let [most, each] = limit("Dry runs and updating imports that are remembered").values();
        for owner in 0..most / each {
            (0..=each).for_each(|run| drop(resume(owner, run).unwrap()));
            assert_eq!(runs.0.lock().len(), (owner + 1) * each);
        }
        assert_eq!(runs.0.lock().len(), most);
        assert!(resume(99, 0).is_err_and(|error| error.code == Code::Unavailable));
        tokio::time::sleep(KEPT_FOR / 2).await;
        let kept = resume(0, 0).unwrap();
        tokio::time::sleep(KEPT_FOR * 3 / 4).await;
        assert!(runs.0.lock().len() == 1 && Arc::ptr_eq(&kept, &resume(0, 0).unwrap()));
    }
}
