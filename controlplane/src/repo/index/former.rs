//! The lists that a link has been on, and taking it off them for good.
//!
//! A list's name holds a tag or an owner, so an erasure also unlists the stripes that it leaves empty.
//! Someone may be adding to such a stripe, in the belief that it is listed. So the notes stay until
//! [`LinkIndex::settle`] has looked at each stripe once more.

use std::collections::BTreeSet;

use atalho_model::Record;
use atalho_store::{Range, StoreError, try_join_bounded};

use super::rows::{Form, IndexRow, List, has_tag, split_stripe};
use super::{LinkIndex, pages};

/// Before a link's id, it names the partition with that link's notes.
const FORMER_LISTS: &str = "link:";

/// That a link has joined or left the list called `name`.
pub(super) fn note(link_id: &str, name: &str) -> IndexRow {
    IndexRow { list: format!("{FORMER_LISTS}{link_id}"), item: name.into(), short_id: None }
}

/// A list that a note names.
struct Former {
    stripe: String,
    name: String,
    note: IndexRow,
}

impl Former {
    fn partition(&self) -> String {
        format!("{}{}", self.stripe, self.name)
    }

    /// Those that may have had the link.
    fn stripes(&self) -> [String; 2] {
        Form::BOTH.map(|form| form.beside(&self.stripe))
    }
}

impl IndexRow {
    /// The stripe, which is empty in the row that lists one, and the list's name.
    fn stripe_and_name(&self) -> (&str, &str) {
        split_stripe(&self.list)
    }

    /// What is left of it, without what could give away a tag or an earlier owner of a link that
    /// `is_erased`.
    pub(crate) fn redacted(self, is_erased: impl Fn(&str) -> bool) -> Option<Self> {
        let (stripe, name) = self.stripe_and_name();
        match self.list.strip_prefix(FORMER_LISTS) {
            Some(link_id) => (!is_erased(link_id)).then_some(self),
            None if !has_tag(name) => Some(self),
            None if Form::of(stripe) == Form::Paged => pages::without(&self, is_erased),
            None => (!is_erased(&self.item)).then_some(self),
        }
    }

    /// The `short_id` of its link, if the link could have left its list without a note.
    pub(crate) fn link(&self) -> Option<&str> {
        let (stripe, name) = self.stripe_and_name();
        self.short_id.as_deref().filter(|_| name != ":all" && Form::of(stripe) == Form::Single)
    }

    /// Whether it lists a stripe of a tag's list.
    pub(crate) fn lists_stripe_of_a_tag(&self) -> bool {
        self.short_id.is_none() && has_tag(&self.list)
    }
}

impl LinkIndex {
    /// Each with its stripe. A note that names one is inherited from an earlier link of the same key.
    async fn former_lists(&self, link_id: &str) -> Result<Vec<Former>, StoreError> {
        let notes = self.db.range::<IndexRow>(Range::all(note(link_id, "").list)).await?;
        let read = |note: IndexRow| {
            let (stripe, name) = split_stripe(&note.item);
            let stripe =
                if stripe.is_empty() { Form::Single.stripe_of(link_id) } else { stripe.into() };
            Former { stripe, name: name.into(), note }
        };
        Ok(notes.into_iter().map(read).collect())
    }

    /// Takes a link off every list, once `heir` has its key. An erasure of that one will cover its tags.
    pub(crate) async fn forget(&self, record: &Record, heir: &Record) -> Result<(), StoreError> {
        let former = self.former_lists(&record.id).await?;
        let stripe = Form::Single.stripe_of(&record.id);
        let current = List::all_with(record)
            .filter(|list| list.tag.is_some())
            .map(|list| stripe.clone() + &list.name());
        let tagged = former.iter().filter(|list| has_tag(&list.name)).map(Former::partition);
        let inherited = Vec::from_iter(
            BTreeSet::from_iter(current.chain(tagged))
                .iter()
                .map(|partition| note(&heir.id, partition)),
        );
        if !inherited.is_empty() {
            self.db.put(&inherited).await?;
        }
        self.unlist(&record.id, former.iter().map(|list| list.name.clone()).collect()).await?;
        for Former { note, .. } in former {
            self.db.delete::<IndexRow>(&note.list, &note.item).await?;
        }
        self.remove(record).await
    }

    /// Takes a tombstone off the lists that it has left.
    pub(crate) async fn erase(&self, tombstone: &Record) -> Result<(), StoreError> {
        let mut lists = self.former_lists(&tombstone.id).await?;
        lists.retain(|former| List::all_with(tombstone).all(|list| list.name() != former.name));
        self.unlist(&tombstone.id, lists.iter().map(|list| list.name.clone()).collect()).await?;
        let stripes =
            lists.iter().flat_map(|list| list.stripes().map(|stripe| (&list.name, stripe)));
        let leave =
            async |(name, stripe): (&String, String)| self.unlist_if_empty(name, &stripe).await;
        try_join_bounded(stripes.map(leave)).await.map(drop)
    }

    /// The last step of an erasure, once every write from before it is over.
    pub(crate) async fn settle(&self, link_id: &str) -> Result<(), StoreError> {
        for former in self.former_lists(link_id).await? {
            let Former { name, note, .. } = &former;
            if has_tag(name) {
                // Someone who shortened its page at the same time may have put it back.
                self.unlist(link_id, vec![name.clone()]).await?;
            }
            for stripe in former.stripes() {
                self.list_unless_empty(name, &stripe).await?;
            }
            self.db.delete::<IndexRow>(&note.list, &note.item).await?;
        }
        Ok(())
    }

    /// Makes the note that an edit would have made, if `row` is on a list that its link has left.
    /// One of a link that `holder` has taken the key from is deleted.
    pub(crate) async fn note_if_left(
        &self,
        row: &IndexRow,
        holder: &Record,
    ) -> Result<(), StoreError> {
        let name = row.stripe_and_name().1;
        if holder.id == row.item && List::all_with(holder).all(|list| list.name() != name) {
            self.db.put(&[note(&holder.id, name)]).await?;
        } else if row.item < holder.id
            && holder.link.version.generation > 0
            && holder.leads(self.db.process.now())
        {
            self.db.delete::<IndexRow>(&row.list, &row.item).await?;
        }
        Ok(())
    }

    /// Says whether the stripe that `row` lists was empty. If so, [`Self::relist`] must follow.
    pub(crate) async fn unlist_stripe(&self, row: &IndexRow) -> Result<bool, StoreError> {
        self.unlist_if_empty(&row.list, &row.item).await
    }

    pub(crate) async fn relist(&self, row: &IndexRow) -> Result<(), StoreError> {
        self.list_unless_empty(&row.list, &row.item).await.map(drop)
    }

    async fn unlist_if_empty(&self, name: &str, stripe: &str) -> Result<bool, StoreError> {
        let partition = format!("{stripe}{name}");
        if self.is_empty(&partition).await? {
            self.db.delete::<IndexRow>(name, stripe).await?;
            self.writer.forget_stripe(&partition);
        }
        Ok(!self.list_unless_empty(name, stripe).await?)
    }

    async fn list_unless_empty(&self, name: &str, stripe: &str) -> Result<bool, StoreError> {
        let has_rows = !self.is_empty(&format!("{stripe}{name}")).await?;
        if has_rows {
            self.db.put(&[IndexRow::of_stripe(name, stripe)]).await?;
        }
        Ok(has_rows)
    }

    async fn is_empty(&self, partition: &str) -> Result<bool, StoreError> {
        Ok(self.db.range::<IndexRow>(Range { limit: 1, ..Range::all(partition) }).await?.is_empty())
    }
}
