//! The rollups that a query matches, by way of as few rows as will do.
//!
//! Projections hold each period's sums over all links. A long span takes the nearest whole periods
//! from those, and then adds or takes away the rows by which they differ from what was asked.

use std::ops::Range;

use atalho_link::Timestamp;

use super::erase::{IS_ERASED, NOT_ERASED};
use super::filter::Filter;
use crate::calendar::{QUARTERS_IN_A_DAY, quarters_of};
use crate::query::{Query, Scope};

/// In a partition of `rollups`.
pub(super) const DAYS_IN_A_PERIOD: u64 = 32;
pub(super) const QUARTERS_IN_A_PERIOD: u64 = DAYS_IN_A_PERIOD * QUARTERS_IN_A_DAY;

pub(super) struct Rollups {
    pub(super) filter: Filter,
    quarters: Range<u64>,
    /// The whole periods to start from, in quarters. None if the projections are of no help.
    periods: Option<Range<u64>>,
    /// Whether the table may still have rows of erased links. Looking for them reads every link.
    has_erased: bool,
}

impl Rollups {
    pub(super) fn new(query: &Query, has_erased: bool) -> Self {
        let quarters = quarters_of(&query.span);
        let now = quarters_of(&(Timestamp::ZERO..Timestamp::now())).end;
        let is_of_all = query.scope == Scope::ALL && query.filters.is_empty();
        let periods = nearest_periods(&quarters, now).filter(|_| is_of_all);
        Self { filter: Filter::new(query), quarters, periods, has_erased }
    }

    /// Whether [`Self::sums`] is quick for the columns of one projection, and only for those.
    pub(super) fn is_projected(&self) -> bool {
        self.periods.is_some()
    }

    /// The condition that a row is of a link in the scope.
    pub(super) fn scope(&self) -> String {
        let is_kept = if self.has_erased { NOT_ERASED } else { "true" };
        format!("{} AND {is_kept}", self.filter.scope)
    }

    /// `FROM` and `WHERE` for the rows themselves.
    pub(super) fn rows(&self) -> String {
        let (span, values) = (is_within(&self.quarters), &self.filter.values);
        format!("FROM rollups WHERE {span} AND {values} AND {}", self.scope())
    }

    /// A subquery of `columns`, `visits` and `persons`, for the rows that meet `condition`. For any
    /// values of the first, the other two add up to what `count` and `people` do.
    pub(super) fn sums(&self, columns: &str, condition: &str) -> String {
        let Some(periods) = &self.periods else {
            let rows = self.rows();
            return format!(
                "SELECT {columns}, count AS visits, people AS persons {rows} AND {condition}"
            );
        };
        let [first, end] = [periods.start, periods.end].map(|at| at / QUARTERS_IN_A_PERIOD);
        let is_projected = format!("period >= {first} AND period < {end}");
        let is_wanted = format!("{} AND {}", is_within(&self.quarters), self.scope());
        let between = |a: u64, b: u64| is_within(&(a.min(b)..a.max(b)));
        let may_differ = format!(
            "{} OR {} OR {}",
            between(periods.start, self.quarters.start),
            between(periods.end, self.quarters.end),
            if self.has_erased { IS_ERASED } else { "false" },
        );
        format!(
            "SELECT {columns}, sum(count) AS visits, sum(people) AS persons FROM rollups
             WHERE {is_projected} AND {condition} GROUP BY {columns}
             UNION ALL WITH toInt8({is_wanted}) - toInt8({is_projected}) AS sign
             SELECT {columns}, sign * count, sign * people FROM rollups
             WHERE ({may_differ}) AND {condition}"
        )
    }
}

/// The condition that a rollup is of one of these quarter hours. The index is by the day.
pub(super) fn is_within(&Range { start, end }: &Range<u64>) -> String {
    let (first_day, end_day) = (start / QUARTERS_IN_A_DAY, end.div_ceil(QUARTERS_IN_A_DAY));
    format!("day >= {first_day} AND day < {end_day} AND quarter >= {start} AND quarter < {end}")
}

/// It expects no rows after `now`, but is right whatever there is.
fn nearest_periods(&Range { start, end }: &Range<u64>, now: u64) -> Option<Range<u64>> {
    let distance = |a: u64, b: u64| a.min(now).abs_diff(b.min(now));
    let nearest = |at: u64| {
        let [before, after] =
            [0, 1].map(|next| (at / QUARTERS_IN_A_PERIOD + next) * QUARTERS_IN_A_PERIOD);
        if distance(before, at) <= distance(at, after) { before } else { after }
    };
    let periods = nearest(start)..nearest(end);
    let differing = distance(periods.start, start) + distance(periods.end, end);
    (differing < distance(start, end)).then_some(periods)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_periods_are_used_only_where_fewer_rows_differ_than_the_span_has() {
        let periods = |days: Range<u64>| {
            let found = nearest_periods(&(days.start * 96..days.end * 96), 330 * 96);
            found.map(|quarters| quarters.start / 96..quarters.end / 96)
        };
        assert_eq!(periods(10..330), Some(0..352));
        assert_eq!(periods(30..100), Some(32..96));
        assert_eq!(periods(322..330), Some(320..352));
        assert_eq!(periods(329..330), None);
        assert_eq!(periods(47..49), None);
    }
}
