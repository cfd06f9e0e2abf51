//! How long do the first page and the total of a search, a filter or a sort take?

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::Context;
use serde_json::{Value, json};

use super::analytics::{start, time, year};
use super::import;
use crate::Bench;
use crate::dataset::Dataset;
use crate::peers::Api;
use crate::report::{Goal, goals};

const WORDS: [&str; 7] = ["Spring", "Summer", "Autumn", "Winter", "Promoção", "Launch", "Report"];
const CLICKS_FOR_A_LINK: u64 = 3;

/// `store` is an empty ClickHouse database, or none for SQLite.
pub(crate) fn run(bench: &Bench, store: Option<&str>) -> anyhow::Result<()> {
    let ((api, engine), dataset) = (start(bench, store)?, &bench.dataset);
    let file = bench.scratch.path().join("titled.csv");
    write_file(dataset, &file)?;
    let began = Instant::now();
    import::of_file(bench, &api, &file)?.finish()?;
    let imported = began.elapsed();
    while api.send("GET", "/v1/links?page_size=1", &Value::Null)?["total"].is_null() {}
    println!(
        "\nThe import took {imported:.1?}, and all could be found after {:.1?}.",
        began.elapsed()
    );
    api.wait_until_at_rest()?;
    show_costs(&api, dataset.links)?;
    year::fill(&*engine, dataset, CLICKS_FOR_A_LINK * dataset.links)?;
    api.send("POST", "/v1/hosts/medium.com/block", &json!({}))?;
    api.wait_until_at_rest()?;

    let middle = dataset.links / 2;
    let (slug, target) = (Dataset::slug(middle).escape_ascii().to_string(), dataset.target(middle));
    let target = String::from_iter(target.bytes().map(|byte| format!("%{byte:02x}")));
    let queries = [
        ("a rare word", format!("q={slug}"), 0.02),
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
    let figure = |(name, query, seconds)| {
        let times = time(bench, &api, &format!("links?{query}"))?;
        Ok((format!("{name}, s"), times, Goal::AtMost(seconds)))
    };
    goals(queries.into_iter().map(figure).collect::<anyhow::Result<Vec<_>>>()?);
    Ok(())
}

/// Each link has a title of about 20 letters, and one of 100 tags.
fn write_file(dataset: &Dataset, path: &Path) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "slug,url,title,tags")?;
    for (number, word) in (0..dataset.links).zip(WORDS.iter().cycle()) {
        let (slug, target, tag) = (Dataset::slug(number), dataset.target(number), number % 100);
        writeln!(file, "{},\"{target}\",{word} issue {number},t{tag}", slug.escape_ascii())?;
    }
    Ok(file.flush()?)
}

fn show_costs(api: &Api, links: u64) -> anyhow::Result<()> {
    let folder = api.key_file.parent().context("the key is in no folder")?;
    let each = |name| folder.join(name).metadata().map_or(0, |file| file.len() / links);
    println!(
        "A link cost the control plane {:.0} µs of CPU, and takes {} bytes in atalho.db and {} in clicks.db.",
        api.process.cpu_ever().as_secs_f64() * 1e6 / links as f64,
        each("atalho.db"),
        each("clicks.db"),
    );
    Ok(())
}
