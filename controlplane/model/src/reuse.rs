//! When a link that has ended may be revived, and when its slug may go to a new one.

use atalho_link::Timestamp;

use crate::error::{ApiError, Code};
use crate::lifecycle::{LifecycleStep, Lifetimes};
use crate::record::Record;

/// An owner may use its own dead slug again at once. Another, if it `may_reuse`, after the cool-down,
/// unless `old` is stopped by a block of its host or its owner.
pub fn may_take_over(
    old: &Record,
    is_stopped: bool,
    (owner, may_reuse): (&str, bool),
    lifetimes: Lifetimes,
    now: Timestamp,
) -> bool {
    let cooled = || {
        LifecycleStep::Release.time(old, lifetimes).is_some_and(|at| at <= now)
            && may_reuse
            && !is_stopped
    };
    // With a target for after its expiry, it is dead to its owner and has not ended for others.
    let behaviour = &old.link.behaviour;
    let is_own = old.owner == owner
        && !old.link.options.clauses().paused()
        && behaviour.expires_at.is_some_and(|end| end <= now);
    let is_open = || old.owner == owner || behaviour.withdrawn || cooled();
    !behaviour.blocked && (is_own || (old.ended_at(now).is_some() && is_open()))
}

/// Whether `owner` can take the key of `old` without harm to a link that another region has revived
/// in its last moment of grace. Half the cool-down is left for clocks that differ, and half for
/// regions that are cut off. All other regions, if there are any, have been `heard` up to that time.
pub fn has_surely_ended(
    old: &Record,
    owner: &str,
    heard: Option<Timestamp>,
    lifetimes: Lifetimes,
    now: Timestamp,
) -> bool {
    let settled_after = lifetimes.grace + lifetimes.cooldown / 2;
    let is_past =
        |heard: Timestamp| old.ended_at(now).is_some_and(|end| end + settled_after < heard);
    old.owner == owner || old.link.behaviour.withdrawn || heard.is_none_or(is_past)
}

/// Fails if it is too late to change or to revive `record`.
pub fn check_grace(record: &Record, lifetimes: Lifetimes, now: Timestamp) -> Result<(), ApiError> {
    let detail = match LifecycleStep::Tombstone.time(record, lifetimes) {
        Some(end) if end <= now => format!("the link's grace period ended at {end}"),
        _ if record.link.behaviour.tombstone => "the link's data has been erased".into(),
        _ => return Ok(()),
    };
    Err(Code::GraceOver.because(format_args!("{detail}; create it anew")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const LIFETIMES: Lifetimes =
        Lifetimes { grace: Duration::from_secs(10), cooldown: Duration::from_secs(100) };

    fn at(second: u64) -> Timestamp {
        Timestamp::from_millis(second * 1000)
    }

    /// Ann's. It expires at second 1000, its grace ends at 1010, and its cool-down at 1110.
    fn expiring() -> Record {
        let mut record = Record::blank(at(1));
        record.give_to("ann");
        record.link.behaviour.expires_at = Some(at(1000));
        record
    }

    #[test]
    fn a_slug_goes_back_to_its_owner_at_once_and_to_another_after_the_cool_down() {
        let may =
            |claimant, second| may_take_over(&expiring(), false, claimant, LIFETIMES, at(second));
        assert_eq!([999, 1000].map(|second| may(("ann", false), second)), [false, true]);
        assert_eq!([1109, 1110].map(|second| may(("bo", true), second)), [false, true]);
        assert!(!may(("bo", false), 9999));
    }

    #[test]
    fn a_block_keeps_a_slug_from_everyone_and_a_rule_from_other_owners() {
        let mut blocked = expiring();
        blocked.link.behaviour.blocked = true;
        let may = |old, is_stopped| {
            ["ann", "bo"]
                .map(|owner| may_take_over(old, is_stopped, (owner, true), LIFETIMES, at(9999)))
        };
        assert_eq!(may(&blocked, true), [false, false]);
        assert_eq!(may(&expiring(), true), [true, false]);
    }

    #[test]
    fn another_owner_waits_until_every_region_is_heard_from_half_way_through_the_cool_down() {
        let has = |owner, heard: Option<u64>| {
            has_surely_ended(&expiring(), owner, heard.map(at), LIFETIMES, at(2000))
        };
        assert_eq!(
            [Some(1060), Some(1061), None].map(|heard| has("bo", heard)),
            [false, true, true]
        );
        assert!(has("ann", Some(0)));
    }

    #[test]
    fn a_link_can_be_revived_until_its_grace_ends() {
        let code =
            |second| check_grace(&expiring(), LIFETIMES, at(second)).map_err(|error| error.code);
        assert_eq!([1009, 1010].map(code), [Ok(()), Err(Code::GraceOver)]);
    }
}
