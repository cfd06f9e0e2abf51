//! How long do the first page and the total of a search, a filter or a sort take?

use serde_json::json;

use super::analytics::{start, time, year};
use super::import;
use crate::Bench;
use crate::dataset::Dataset;
use crate::report::{Goal, goals};

const CLICKS_FOR_A_LINK: u64 = 3;

/// `store` is an empty ClickHouse database, or none for SQLite.
pub(crate) fn run(bench: &Bench, store: Option<&str>) -> anyhow::Result<()> {
    let ((api, engine), dataset) = (start(bench, store)?, &bench.dataset);
    import::start_titled(bench, &api)?.finish()?;
    api.wait_for_catalogue()?;
    api.wait_until_at_rest()?;
    year::fill(&*engine, dataset, CLICKS_FOR_A_LINK * dataset.links)?;
    api.send("POST", "/v1/hosts/medium.com/block", &json!({}))?;
    api.wait_until_at_rest()?;

    let middle = dataset.links / 2;
    let (slug, target) = (Dataset::slug(middle).escape_ascii().to_string(), dataset.target(middle));
    let target = String::from_iter(target.bytes().map(|byte| format!("%{byte:02x}")));
    let queries = [
        ("a rare word", format!("q={slug}"), 0.02),
        ("three letters that few have together", "q=zq7".into(), 0.2),
        ("a target", format!("url={target}"), 0.2),
        ("everything", String::new(), 0.2),
        ("a word that one in seven has", "q=promocao".into(), 0.2),
        ("two such words", "q=github+winter".into(), 0.2),
        ("two letters that few have together", "q=%23%23".into(), 0.2),
        ("a tag", "tag=t7".into(), 0.2),
        ("a state that none is in", "state=paused".into(), 0.2),
        ("those that a block of their host stops", "state=blocked".into(), 0.2),
        ("the most clicked", "sort=-clicks".into(), 0.2),
        ("the least clicked", "sort=clicks".into(), 0.2),
        ("the most clicked in 30 days, with a word", "sort=-clicks&from=30d&q=spring".into(), 0.2),
    ];
    let figure = |(name, query, seconds): (_, _, f64)| {
        let times = time(bench, &api, &format!("links?{query}"))?;
        Ok((format!("{name}, ms"), times.times(1e3), Goal::AtMost(seconds * 1e3)))
    };
    goals(queries.into_iter().map(figure).collect::<anyhow::Result<Vec<_>>>()?);
    Ok(())
}
