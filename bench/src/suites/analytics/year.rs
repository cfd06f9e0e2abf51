//! A year of made-up visits, put straight into an engine.

use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::{
    Batch, Client, Engine, LinkRef, Origin, Retention, Visit, VisitKind, Visitors,
};
use atalho_link::{Slug, Timestamp, Utm, VisitorKey};
use backon::{ConstantBuilder, Retryable};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::dataset::Dataset;

const YEAR: Duration = Duration::from_hours(364 * 24);
/// As `clicks.retention` has it by default.
const RETENTION: Duration = Duration::from_hours(90 * 24);
const HASHES_KEPT: Duration = Duration::from_hours((90 + 32) * 24);
const BATCH_VISITS: u64 = 50_000;
const ORIGINS: usize = 200_000;
/// The share of clicks whose visitor has just clicked the same link.
const REPEATS: f64 = 0.1;

/// Returns how many it has stored, once those past their retention are rolled up. Those of over a
/// month before that come with their visitors counted, but for a few that make the engine merge them.
pub(in crate::suites) fn fill(
    engine: &dyn Engine,
    dataset: &Dataset,
    visits: u64,
) -> anyhow::Result<u64> {
    let mut random = SmallRng::seed_from_u64(1);
    let origins = Vec::from_iter((0..ORIGINS).map(|_| Arc::new(origin(&mut random))));
    let links = Vec::from_iter((0..dataset.links).map(|number| {
        let slug = Slug::from_stored(&Dataset::slug(number).escape_ascii().to_string());
        (
            Arc::new(LinkRef { key: slug.into(), generation: 0 }),
            Arc::<str>::from(dataset.target(number)),
        )
    }));
    let now = Timestamp::now();
    let time = |number: u64| now - YEAR + YEAR.mul_f64(number as f64 / visits as f64);
    let mut visit = |number: u64, last: Option<&Visit>| {
        let (time, is_repeat) = (time(number), random.random_bool(REPEATS));
        if let Some(last) = last.filter(|last| is_repeat && last.time.day() == time.day()) {
            let is_hashed = matches!(last.visitors, Visitors::Hashed(_));
            let visitors = if is_hashed { last.visitors } else { Visitors::Counted(0) };
            return Visit { time, visitors, ..last.clone() };
        }
        let (link, target) = links[zipf(&mut random, links.len())].clone();
        let origin = origins[random.random_range(0..ORIGINS)].clone();
        let hash = VisitorKey([0; 16]).hash(
            (link.key.borrowed(), 0),
            time,
            random.random::<[u8; 4]>().into(),
            b"",
        );
        let visitors = match origin.client.kind.is_click() {
            true if time >= now - HASHES_KEPT || number.is_multiple_of(20 * BATCH_VISITS + 1) => {
                Visitors::Hashed(hash)
            }
            is_click => Visitors::Counted(is_click.into()),
        };
        Visit { time, link, origin, target, visitors, count: 1 }
    };

    tokio::runtime::Runtime::new()?.block_on(async {
        let since = now - RETENTION;
        // The control plane rolls up old visits meanwhile, and may hold SQLite's lock for long.
        let patiently = ConstantBuilder::new().with_max_times(20);
        for first in (0..visits).step_by(usize::try_from(BATCH_VISITS)?) {
            let end = visits.min(first + BATCH_VISITS);
            let mut batch =
                Batch { id: format!("year{first:012}"), remembered_until: now, ..Batch::default() };
            for number in first..end {
                batch
                    .visits
                    .push(Some(visit(number, batch.visits.last().and_then(Option::as_ref))));
            }
            let insert = || engine.insert(vec![batch.clone()], Retention { now: time(end), since });
            insert.retry(patiently).await?;
        }
        while (|| engine.expire(Retention { now, since })).retry(patiently).await? {}
        Ok(visits)
    })
}

/// One in ten is a bot's. The rest have one of 100 countries, 2,000 referrers and 200 campaigns, as common as 1/rank.
fn origin(random: &mut SmallRng) -> Origin {
    use VisitKind::{Desktop, Mobile, Tablet};
    const CLIENTS: [(VisitKind, &str, &str); 8] = [
        (Mobile, "Chrome", "Android"),
        (Mobile, "Safari", "iOS"),
        (Desktop, "Chrome", "Windows"),
        (Desktop, "Safari", "macOS"),
        (Desktop, "Edge", "Windows"),
        (Desktop, "Firefox", "Linux"),
        (Tablet, "Safari", "iOS"),
        (Mobile, "Samsung Internet", "Android"),
    ];
    if random.random_bool(0.1) {
        return Origin {
            client: Client { kind: VisitKind::Bot, ..Client::default() },
            ..Origin::default()
        };
    }
    let (kind, browser, system) = CLIENTS[zipf(random, CLIENTS.len())];
    let country = zipf(random, 100);
    let country = [country / 26, country % 26]
        .map(|index| ('A'..='Z').nth(index))
        .into_iter()
        .flatten()
        .collect();
    let scan = random.random_bool(0.05);
    let client = Client {
        kind,
        country,
        browser: browser.into(),
        system: system.into(),
        scan,
        coarse: false,
    };
    let mut origin = Origin { client, ..Origin::default() };
    if random.random_bool(0.6) {
        origin.referrer = format!("r{}.example", zipf(random, 2000));
    }
    if random.random_bool(0.3) {
        let [campaign, source, medium] = [("c", 200), ("s", 10), ("m", 4)]
            .map(|(letter, count)| format!("{letter}{}", zipf(random, count)));
        origin.utm = Utm { campaign, source, medium };
    }
    origin
}

#[allow(clippy::cast_possible_truncation, reason = "rounding down is the point")]
fn zipf(random: &mut SmallRng, count: usize) -> usize {
    (((count + 1) as f64).powf(random.random()) as usize).clamp(1, count) - 1
}
