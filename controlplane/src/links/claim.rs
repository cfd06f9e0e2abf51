//! Claiming a key. Conditional puts hold within one region, so only the key's home may do it.

use std::sync::Arc;

use atalho_link::{Key, Timestamp};
use atalho_model::{ApiError, Caller, Code, Event, Intent, Record, Role, Step};

use super::held::Held;
use crate::log::Ticket;
use crate::peer::{Dialled, decode, encode};
use crate::region::Slot;
use crate::service::Service;

impl Service {
    /// Tries to give `record` its key, over what is `held`. Returns the link that then has the
    /// key, or none if that has changed since it was read. A key `is_secret` if nobody can learn of
    /// it but from our answer.
    pub(super) async fn claim(
        &self,
        ticket: &Ticket<'_>,
        record: Record,
        held: Held,
        is_secret: bool,
    ) -> Result<Option<Record>, ApiError> {
        let instance = &self.instance;
        let slot = self.slot(&record.link.key);
        if ticket.roster.slots.contains(slot) {
            return self.claim_here(ticket, record, held, is_secret).await;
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
        self.write(1, async move |service| {
            let key = &record.link.key;
            let ticket = service
                .ticket()
                .ok()
                .filter(|ticket| ticket.roster.slots.contains(service.slot(key)));
            let ticket = ticket.ok_or_else(moving)?;
            let record = Record { region: service.instance.regions.name.clone(), ..record.clone() };
            let held = service.instance.held(key).await?;
            let gives_way = |old: &Record| {
                old.link.version.generation < record.link.version.generation
                    && // Whether this caller may reuse it has been asked where the call came in.
service.may_take_over(old, (&record.owner, true), ticket.now)
            };
            if held.record.as_ref().is_none_or(gives_way)
                && let Some(claimed) =
                    service.claim_here(&ticket, record.clone(), held, false).await?
            {
                return Ok(claimed);
            }
            let holder = service.instance.held(key).await?.record.ok_or_else(moving)?;
            if holder.id == record.id {
                service.instance.vouch_for(&holder).await?;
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
        is_secret: bool,
    ) -> Result<Option<Record>, ApiError> {
        if held
            .record
            .as_ref()
            .is_some_and(|old| !self.may_take_over(old, (&record.owner, true), ticket.earliest))
        {
            let detail =
                "the clock has jumped, so it is not certain that the slug's last link has ended";
            return Err(Code::Unavailable.because(detail));
        } else if held
            .record
            .as_ref()
            .is_some_and(|old| !self.has_surely_ended(old, &record.owner, ticket))
        {
            let detail = "not every region has been heard from since the slug's last link ended";
            return Err(Code::Unavailable.because(detail));
        }
        let intent = Intent { event: Event::of_claim(&record), record, expected: held.expected };
        let claimed = if is_secret {
            self.instance.commit_token(&intent.record).await?
        } else {
            self.instance.commit(ticket, &intent, None).await?
        };
        if let Some(old) = held.record.filter(|_| claimed) {
            // A row that stays is skipped by every reader.
            drop(self.instance.index.forget(&old, &intent.record).await);
            // Nobody can read its history now, or erase it.
            drop(self.instance.erase_history(&old.id).await);
        }
        Ok(claimed.then_some(intent.record))
    }

    /// Whether `owner` can take the key of `old` without harm to a link that another region has revived
    /// in its last moment of grace. Half the cool-down is left for clocks that differ, and half for
    /// regions that are cut off.
    pub(super) fn has_surely_ended(&self, old: &Record, owner: &str, ticket: &Ticket<'_>) -> bool {
        let settled_after = self.settings().grace + self.settings().cooldown / 2;
        let is_past = |heard: Timestamp| {
            old.ended_at(ticket.now).is_some_and(|end| end + settled_after < heard)
        };
        old.owner == owner
            || old.link.behaviour.withdrawn
            || ticket.roster.heard_from_all().is_none_or(|heard| is_past(heard.at))
    }

    /// Whether `caller` may give a slug of `domain` to another owner once it has cooled down.
    pub(super) fn may_reuse(&self, caller: &Caller, domain: atalho_link::DomainId) -> bool {
        caller.role == Role::Admin || self.domain(domain).reuses_slugs()
    }

    /// An owner may use its own dead slug again at once. Another, if it `may_reuse`, after the cool-down.
    pub(super) fn may_take_over(
        &self,
        old: &Record,
        (owner, may_reuse): (&str, bool),
        now: Timestamp,
    ) -> bool {
        let cooled = || {
            Step::Release.time(old, self.settings().lifetimes()).is_some_and(|at| at <= now)
                && may_reuse
                && self.blocked_by(old).is_none()
        };
        // With a target for after its expiry, it is dead to its owner and has not ended for others.
        let behaviour = &old.link.behaviour;
        let is_own = old.owner == owner
            && !old.link.options.clauses().paused()
            && behaviour.expires_at.is_some_and(|end| end <= now);
        let is_open = || old.owner == owner || behaviour.withdrawn || cooled();
        !behaviour.blocked && (is_own || (old.ended_at(now).is_some() && is_open()))
    }

    pub(crate) fn slot(&self, key: &Key) -> Slot {
        Slot::of(key, self.instance.cluster.slot_key)
    }
}

fn moving() -> ApiError {
    Code::Unavailable.because("the slug's slot is moving from one region to another")
}
