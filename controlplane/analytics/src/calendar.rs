//! Quarter hours, of which every time zone's hours and days are made.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use atalho_link::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

/// The step of rollups.
pub const QUARTER: Duration = Duration::from_millis(QUARTER_MILLIS);
pub(crate) const QUARTER_MILLIS: u64 = 15 * 60 * 1000;
pub(crate) const QUARTERS_IN_A_DAY: u64 = 96;

/// Its end is not included.
pub type Span = Range<Timestamp>;

/// The shortest span of whole quarter hours that holds `span`.
pub fn whole_quarters(span: &Span) -> Span {
    widen(span, QUARTER_MILLIS)
}

/// The same for days in UTC.
pub fn whole_days(span: &Span) -> Span {
    widen(span, QUARTERS_IN_A_DAY * QUARTER_MILLIS)
}

/// The numbers of the quarter hours that begin in `span`.
pub(crate) fn quarters_of(span: &Span) -> Range<u64> {
    span.start.millis().div_ceil(QUARTER_MILLIS)..span.end.millis().div_ceil(QUARTER_MILLIS)
}

fn widen(span: &Span, step: u64) -> Span {
    let start = span.start.millis() / step * step;
    Timestamp::from_millis(start)..Timestamp::from_millis(span.end.millis().next_multiple_of(step))
}

/// The step of a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// An hour on the zone's clocks. One that they show twice is two.
    Hour,
    /// From midnight to midnight.
    Day,
}

/// A time zone, by the rules that are built into the program, so that every machine agrees.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    /// The default.
    pub const UTC: Self = Self(TimeZone::UTC);

    /// Its name in the tz database.
    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// From the start of a date, such as `2030-01-31`, to that of the next.
    pub fn day(&self, date: &str) -> Option<Span> {
        let date = Date::strptime("%Y-%m-%d", date).ok().filter(|date| date.year() >= 1970)?;
        let end = date.tomorrow().ok().and_then(|next| self.start_of(next));
        Some(self.start_of(date)?..end.unwrap_or(Timestamp::MAX))
    }

    /// RFC 3339, with the zone's offset at that time, or with `Z` if it has none.
    pub fn format(&self, time: Timestamp) -> String {
        match instant(time).map(|instant| (instant, self.0.to_offset(instant))) {
            Some((instant, offset)) if !offset.is_zero() => {
                instant.display_with_offset(offset).to_string()
            }
            _ => time.to_string(),
        }
    }

    /// The start of the step that `time` is in.
    pub(crate) fn step_of(&self, time: Timestamp, interval: Interval) -> Option<Timestamp> {
        let local = self.0.to_datetime(instant(time)?);
        if interval == Interval::Day {
            return self.start_of(local.date());
        }
        let start = time - Duration::from_mins(local.minute().unsigned_abs().into());
        // Where clocks move by half an hour, an hour can begin at half past.
        let moved = self.0.following(instant(start)?).next().map(|change| ours(change.timestamp()));
        Some(moved.filter(|&moved| moved <= time).unwrap_or(start))
    }

    fn start_of(&self, date: Date) -> Option<Timestamp> {
        Some(ours(self.0.to_timestamp(date.into()).ok()?))
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        // In a query, a `+` that was not escaped has become a space.
        let found = jiff::tz::TimeZoneDatabase::bundled().get(&name.replace(' ', "+"));
        found.ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| {
            format!("there is no time zone {name:.60?}: expected a name such as America/Sao_Paulo")
        })
    }
}

fn instant(time: Timestamp) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(time.millis().cast_signed()).ok()
}

fn ours(instant: jiff::Timestamp) -> Timestamp {
    Timestamp::from_millis(instant.as_millisecond().try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_as_long_as_its_zone_makes_it() {
        for (zone, date, start, minutes) in [
            ("Asia/Kathmandu", "2026-05-01", "2026-05-01T00:00:00+05:45", 24 * 60),
            ("europe/lisbon", "2026-10-25", "2026-10-25T00:00:00+01:00", 25 * 60),
            ("America/Santiago", "2026-09-06", "2026-09-06T01:00:00-03:00", 23 * 60),
            ("Australia/Lord_Howe", "2026-10-04", "2026-10-04T00:00:00+10:30", 23 * 60 + 30),
            ("Etc/GMT 3", "2026-01-01", "2026-01-01T00:00:00-03:00", 24 * 60),
            ("UTC", "2026-01-01", "2026-01-01T00:00:00Z", 24 * 60),
        ] {
            let zone: Zone = zone.parse().unwrap();
            let day = zone.day(date).unwrap();
            assert_eq!(zone.format(day.start), start);
            assert_eq!(day.end.since(day.start), Duration::from_mins(minutes));
        }
        assert!(
            ["Mars/Olympus", "Etc/Unknown", "../UTC", ""]
                .iter()
                .all(|name| name.parse::<Zone>().is_err())
        );
        assert!(
            ["2026-02-30", "2026-01-01T00:00", "7d"]
                .iter()
                .all(|date| Zone::UTC.day(date).is_none())
        );
    }
}
