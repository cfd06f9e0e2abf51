//! Claiming a key. Conditional puts hold within one region, so only the key's home may do it.

use std::sync::Arc;

use atalho_link::{Key, Timestamp, Token};

use super::Links;
use crate::error::{ApiError, Code};
use crate::log::{Intent, Ticket};
use crate::peer::{Dialled, decode, encode};
use crate::record::{Held, Record};
use crate::region::{Slot, Slots};

impl Links {
    /// A token in one of `slots`, if there are any. To anyone without the slots' secret it looks
    /// like any other.
    pub(super) fn draw(&self, slots: Slots) -> Key {
        loop {
            let key = Key::from(atalho_link::Slug::from(self.instance.process.draw(Token::draw)));
            if slots.len() == 0 || slots.contains(self.slot(&key)) {
                return key;
            }
        }
    }

    /// Tries to give `record` its key, over what is `held`. Returns the link that then has the
    /// key, or none if that has changed since it was read.
    pub(super) async fn claim(
        &self,
        ticket: &Ticket<'_>,
        record: Record,
        held: Held,
        is_token: bool,
    ) -> Result<Option<Record>, ApiError> {
        let (instance, slot) = (&self.instance, self.slot(&record.link.key));
        if ticket.roster.slots.contains(slot) {
            return self.claim_here(ticket, record, held, is_token).await;
        }
        let home = instance.regions.membership().home(slot);
        if home == instance.regions.here {
            return Err(moving());
        }
        instance.metrics.forwarded_claims.inc();
        let claim = |peer: Dialled| {
            let row = encode(&record);
            async move { peer.claim(tonic::Request::new(row)).await }
        };
        let holder = decode(&instance.ask(home, claim).await?)?;
        instance.vouch_for(&holder).await?;
        Ok(Some(holder))
    }

    /// The home's side of a claim. Returns the link that has the key afterwards.
    pub(crate) async fn claim_for_peer(
        self: &Arc<Self>,
        record: Record,
    ) -> Result<Record, ApiError> {
        self.write(1, async move |links| {
            let key = &record.link.key;
            let ticket =
                links.ticket().ok().filter(|ticket| ticket.roster.slots.contains(links.slot(key)));
            let ticket = ticket.ok_or_else(moving)?;
            let record = Record { region: links.instance.regions.name.clone(), ..record.clone() };
            let held = links.instance.held(key).await?;
            let gives_way = |old: &Record| {
                old.link.version.generation < record.link.version.generation
                    && links.may_take_over(old, &record.owner, ticket.now)
            };
            if held.record.as_ref().is_none_or(gives_way)
                && let Some(claimed) =
                    links.claim_here(&ticket, record.clone(), held, false).await?
            {
                return Ok(claimed);
            }
            let holder = links.instance.held(key).await?.record.ok_or_else(moving)?;
            if holder.id == record.id {
                links.instance.vouch_for(&holder).await?;
            }
            Ok(holder)
        })
        .await
    }

    async fn claim_here(
        &self,
        ticket: &Ticket<'_>,
        record: Record,
        held: Held,
        is_token: bool,
    ) -> Result<Option<Record>, ApiError> {
        // Another region may have revived the link in its last moment of grace. Half the cool-down
        // is left for clocks that differ, and half for regions that are cut off.
        let settled_after = self.settings().grace + self.settings().cooldown / 2;
        if let Some(old) = held.record.as_ref().filter(|old| old.owner != record.owner)
            && let Some(heard) = ticket.roster.heard_from_all()
            && old.ended_at(ticket.now).is_none_or(|end| heard.at <= end + settled_after)
        {
            let detail = "not every region has been heard from since the slug's last link ended";
            return Err(Code::Unavailable.because(detail));
        }
        let intent = Intent { record, expected: held.expected };
        let claimed = if is_token {
            self.instance.commit_token(&intent.record).await?
        } else {
            self.instance.commit(ticket, &intent, None).await?
        };
        Ok(claimed.then_some(intent.record))
    }

    /// An owner may use its own dead slug again at once, and anyone may after the cool-down.
    pub(super) fn may_take_over(&self, old: &Record, owner: &str, now: Timestamp) -> bool {
        let cooled = |ended| ended + self.settings().grace + self.settings().cooldown <= now;
        !old.link.behaviour.blocked
            && old.ended_at(now).is_some_and(|ended: Timestamp| old.owner == owner || cooled(ended))
    }

    fn slot(&self, key: &Key) -> Slot {
        Slot::of(key, self.instance.cluster.slot_key)
    }
}

fn moving() -> ApiError {
    Code::Unavailable.because("the slug's slot is moving from one region to another")
}
