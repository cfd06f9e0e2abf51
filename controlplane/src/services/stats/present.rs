//! An engine's report as the API gives it.

use std::collections::BTreeMap;

use atalho_analytics::{Dimension, Interval, Report, Span, VisitKind, Zone};
use atalho_link::OTHER;
use atalho_protocol::v1;

/// All but the top links, the imported clicks, `counted_through` and `lost_before`.
pub(super) fn stats(report: Report, span: &Span, zone: &Zone, interval: Interval) -> v1::Stats {
    let kinds = |is_wanted: fn(VisitKind) -> bool| {
        let wanted = report.kinds.iter().filter(|(kind, _)| is_wanted(**kind));
        shares(wanted.map(|(kind, &count)| (kind.name().into(), count)))
    };
    let total = |shares: &[v1::Share]| shares.iter().map(|share| share.count).sum();
    let (devices, bot_kinds) = (kinds(VisitKind::is_click), kinds(VisitKind::is_bot));
    let clicks: u64 = total(&devices);
    let list = |dimension: Dimension| {
        let listed = report.lists.get(&dimension).map_or(&[][..], Vec::as_slice);
        let rest = clicks.saturating_sub(listed.iter().map(|(_, count)| count).sum());
        let named = listed.iter().map(|(value, count)| (dimension.name_of(value).into(), *count));
        shares(named.chain([(OTHER.into(), rest)]))
    };
    let steps = report.series(zone, interval).into_iter();
    v1::Stats {
        clicks,
        bots: total(&bot_kinds),
        visitors: report.visitors,
        scans: report.scans,
        coarse_visits: report.coarse_visits,
        from: zone.format(span.start),
        to: zone.format(span.end),
        tz: zone.name().into(),
        interval: if interval == Interval::Hour { "hour" } else { "day" }.into(),
        series: steps
            .map(|(time, totals)| v1::Step {
                time: zone.format(time),
                clicks: totals.clicks,
                bots: totals.bots,
            })
            .collect(),
        countries: list(Dimension::Country),
        referrers: list(Dimension::Referrer),
        browsers: list(Dimension::Browser),
        systems: list(Dimension::System),
        campaigns: list(Dimension::Campaign),
        sources: list(Dimension::Source),
        mediums: list(Dimension::Medium),
        targets: list(Dimension::Target),
        refused: kinds(|kind| !kind.is_redirect()),
        devices,
        bot_kinds,
        ..Default::default()
    }
}

/// Highest first, and then by name. Those of one name become one, and zeros are left out.
pub(super) fn shares(counts: impl IntoIterator<Item = (String, u64)>) -> Vec<v1::Share> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (name, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
        *sums.entry(name).or_default() += count;
    }
    let mut shares =
        Vec::from_iter(sums.into_iter().map(|(name, count)| v1::Share { name, count }));
    shares.sort_by_key(|share| std::cmp::Reverse(share.count));
    shares
}
