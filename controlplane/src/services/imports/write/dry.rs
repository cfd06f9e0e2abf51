//! The checks of a write without the write. What would have been written is kept for the later rows of the run.

use atalho_model::{ApiError, Record};

use super::ImportWriter;
use crate::services::imports::Import;
use crate::services::links::Action;
use crate::services::quotas::{counted_for, over_quota};

impl ImportWriter {
    pub(super) async fn dry_run_update(
        &self,
        import: &Import,
        old: &Record,
        action: &Action,
    ) -> Result<Record, ApiError> {
        import.caller.must_act_for(&old.owner)?;
        let mut record = self.link_editor.apply_action(&import.caller, action, old, import.now)?;
        self.link_editor
            .check_change(&import.caller, (old, &record), import.now, import.known_links())
            .await?;
        self.link_editor.next_version(old, &mut record, false, import.now);
        self.dry_run_write(import, Some(old), record).await
    }

    pub(super) async fn dry_run_write(
        &self,
        import: &Import,
        old: Option<&Record>,
        record: Record,
    ) -> Result<Record, ApiError> {
        let Some(run) = &import.run else { return Ok(record) };
        let [loser, gainer] = [old.and_then(counted_for), counted_for(&record)];
        if loser != gainer {
            if let Some(owner) = gainer
                && let Some(capacity) = self.quotas.remaining_for(owner).await?
            {
                let mut added = run.added.lock();
                let added = added.entry(owner.into()).or_default();
                if *added >= capacity {
                    return Err(over_quota(owner, self.quotas.max_links(owner).unwrap_or(0)));
                }
                *added += 1;
            }
            if let Some(owner) = loser.filter(|owner| self.quotas.max_links(owner).is_some()) {
                *run.added.lock().entry(owner.into()).or_default() -= 1;
            }
        }
        run.links.put(&record)?;
        Ok(record)
    }
}
