//! Adding to lists and removing from them. What comes at the same time shares its rows and reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use atalho_store::{Batcher, Db, StoreError, try_join_bounded};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::rows::{Form, IndexRow, Listed, has_tag};
use super::{former, pages};

/// Stripes remembered as listed. When it is full it is emptied, and some are listed twice.
const KNOWN_STRIPES_MAX: usize = 65_536;
/// A stripe is listed again after this long, since an erasure may take a stripe off its list.
const STRIPES_KNOWN_FOR: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Addition {
    pub(super) link: Listed,
    pub(super) form: Form,
    /// The names of the lists that it goes on, and of those that get a note.
    pub(super) joined: Vec<String>,
    pub(super) noted: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Removal {
    pub(super) link_id: String,
    /// That of a list.
    pub(super) name: String,
}

pub(super) struct IndexWriter {
    db: Db,
    /// By their partitions, each with the time at which it was listed.
    known_stripes: Mutex<HashMap<String, Instant>>,
    additions: Batcher<Addition>,
    removals: Batcher<Removal>,
}

impl IndexWriter {
    pub(super) fn new(db: Db) -> Self {
        let (additions, removals) = (Batcher::new(1), Batcher::new(1));
        Self { db, known_stripes: Mutex::default(), additions, removals }
    }

    pub(super) async fn add(&self, additions: Vec<Addition>) -> Result<(), StoreError> {
        if additions.is_empty() {
            return Ok(());
        }
        self.additions.run(additions, |all| self.commit_additions(all)).await
    }

    pub(super) async fn remove(&self, removals: Vec<Removal>) -> Result<(), StoreError> {
        if removals.is_empty() {
            return Ok(());
        }
        self.removals.run(removals, |all| self.commit_removals(all)).await
    }

    /// For when a stripe has been taken off its list.
    pub(super) fn forget_stripe(&self, partition: &str) {
        self.known_stripes.lock().remove(partition);
    }

    async fn commit_additions(&self, all: Arc<Vec<Addition>>) -> Result<(), StoreError> {
        let (mut rows, mut by_slot, began) =
            (Vec::new(), BTreeMap::<_, Vec<_>>::new(), Instant::now());
        for Addition { link, form, joined, noted } in &*all {
            rows.extend(noted.iter().map(|name| former::note(&link.id, name)));
            for name in joined {
                by_slot.entry((name, *form, pages::slot_of(&link.id))).or_default().push(link);
            }
        }
        let mut newly_listed = BTreeSet::new();
        for ((name, form, _), links) in by_slot {
            let stripe = form.stripe_of(&links[0].id);
            let list = [&*stripe, name].concat();
            let listed_at = self.known_stripes.lock().get(&list).copied();
            if listed_at.is_none_or(|at| at.elapsed() >= STRIPES_KNOWN_FOR)
                && newly_listed.insert(list.clone())
            {
                rows.push(IndexRow::of_stripe(name, &stripe));
            }
            match form {
                Form::Paged => rows.extend(pages::write(&self.db, &list, &links)),
                Form::Single => rows.extend(links.into_iter().cloned().map(|link| IndexRow {
                    list: list.clone(),
                    item: link.id,
                    short_id: Some(link.short_id),
                })),
            }
        }
        self.db.put(&rows).await?;
        let mut known = self.known_stripes.lock();
        if known.len() >= KNOWN_STRIPES_MAX {
            known.clear();
        }
        known.extend(newly_listed.into_iter().map(|partition| (partition, began)));
        Ok(())
    }

    async fn commit_removals(&self, all: Arc<Vec<Removal>>) -> Result<(), StoreError> {
        let mut by_slot = BTreeMap::<_, BTreeSet<_>>::new();
        for Removal { link_id, name } in &*all {
            by_slot.entry((&**name, pages::slot_of(link_id))).or_default().insert(&**link_id);
        }
        let each =
            by_slot.iter().map(|(&(name, slot), ids)| self.remove_from_slot(name, slot, ids));
        try_join_bounded(each).await.map(drop)
    }

    async fn remove_from_slot(
        &self,
        name: &str,
        slot: &str,
        ids: &BTreeSet<&str>,
    ) -> Result<(), StoreError> {
        let Some(any) = ids.first() else { return Ok(()) };
        let [single, paged] = Form::BOTH.map(|form| form.stripe_of(any) + name);
        let were_paged = pages::remove(&self.db, &paged, slot, ids).await?;
        // A repair gives a paged link a row too. One that stays is harmless, unless it tells of a tag.
        let singles = ids.iter().filter(|&&id| has_tag(name) || !were_paged.contains(id));
        try_join_bounded(singles.map(|id| self.db.delete::<IndexRow>(&single, id))).await.map(drop)
    }
}
