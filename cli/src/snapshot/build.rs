//! `atalho snapshot build`. One thread reads rows while another checks, compresses and sorts them.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use atalho_controlplane::imported_link;
use atalho_link::{Slug, Timestamp, Token};
use atalho_protocol::{csv_row, v1};
use atalho_snapshot::{Builder, Conflict, Cursor, Error, Identity, Options};
use bytesize::ByteSize;
use clap::Args;
use tempfile::NamedTempFile;

use crate::import::{Opened, Problems, Reading};
use crate::output::{Output, note, progress};
use crate::serve::{SchemeList, ShardSize};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Any file that `atalho import` reads, or - for standard input
    file: PathBuf,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the snapshot that the folder holds
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    schemes: SchemeList,
    #[command(flatten)]
    shard: ShardSize,
    #[command(flatten)]
    reading: Reading,
}

#[derive(serde::Serialize)]
struct Summary {
    created: u64,
    /// Links that repeat an earlier one.
    unchanged: u64,
    #[serde(flatten)]
    problems: Problems,
    shards: u64,
    bytes: u64,
}

/// The list of the tokens drawn for a file that has no slugs. Nothing else would tell them.
/// An earlier list stays until its snapshot has been replaced.
struct Tokens(BufWriter<NamedTempFile>);

impl Tokens {
    fn create(folder: &Path) -> io::Result<Self> {
        let mut list = BufWriter::new(NamedTempFile::with_prefix_in("tokens.csv.", folder)?);
        list.write_all(csv_row(["slug", "url"]).as_bytes()).map(|()| Self(list))
    }

    fn keep(self, folder: &Path) -> io::Result<()> {
        let path = folder.join("tokens.csv");
        self.0.into_inner()?.persist(&path)?;
        note(format_args!("note: the tokens are listed in {}", path.display()));
        Ok(())
    }

    fn give(&mut self, row: &mut v1::ImportedLink) -> io::Result<()> {
        let Some(link) = row.link.as_mut().filter(|link| link.slug.is_none()) else {
            return Ok(());
        };
        let slug = link.slug.insert(Slug::from(Token::draw(&mut rand::rng())).to_string());
        self.0.write_all(csv_row([&*slug, &link.url]).as_bytes())
    }
}

/// A snapshot has only the default domain. It stands for the `first` host that a row names.
fn keep_to_one(first: &mut Option<String>, row: &v1::ImportedLink) -> Result<(), String> {
    let mapped = row.link.as_ref().and_then(|link| link.domain.as_deref());
    let Some(own) = mapped.or(row.default_domain.then_some("default")).or(row.host.as_deref())
    else {
        return Ok(());
    };
    match first.get_or_insert_with(|| own.into()) {
        first if first == own => Ok(()),
        first => Err(format!(
            "domain: a snapshot has one, and it is {first:.100}; --map-domain HOST=default, for each host, merges them"
        )),
    }
}

pub(super) fn run(arguments: Arguments, output: Output) -> anyhow::Result<()> {
    let Arguments { file, out, force, schemes, shard, reading } = arguments;
    let schemes = schemes.resolve()?;
    let mut file = Opened::at(&file, reading.settings()?)?;
    let options = Options { shard_bytes: shard.bytes, ..Options::default() };
    let start = if force { Builder::replacing } else { Builder::new };
    let mut builder = start(&out, Identity::random(), &options).map_err(|error| match error {
        Error::Exists(_) => anyhow!("{error}; --force replaces it"),
        error => error.into(),
    })?;
    let mut problems = Problems::default();
    let mut links = 0;
    let now = Timestamp::now();
    let mut tokens = (!file.has_slugs).then(|| Tokens::create(&out)).transpose()?;
    let mut domain = None;
    while let Some(batch) = file.batches.blocking_recv() {
        let mut batch = batch?;
        for entry in &mut batch {
            if let Some(tokens) = &mut tokens {
                entry.links.iter_mut().flatten().try_for_each(|row| tokens.give(row))?;
            }
            let checked = entry.links.as_ref().map_err(String::clone).and_then(|rows| {
                rows.iter()
                    .map(|row| {
                        keep_to_one(&mut domain, row)
                            .and_then(|()| imported_link(row, &schemes, now))
                    })
                    .collect::<Result<Vec<_>, _>>()
            });
            match checked {
                Ok(checked) => {
                    for link in &checked {
                        builder.push(link, entry.line)?;
                        links += 1;
                    }
                }
                Err(detail) => problems.add(entry.line, detail, &file.bar),
            }
        }
        drop(file.spent.send(batch));
    }
    file.bar.finish_and_clear();
    if links == 0 && problems.count > 0 {
        let nothing = Summary { created: 0, unchanged: 0, problems, shards: 0, bytes: 0 };
        output.result(&nothing, "links: 0")?;
        bail!("no row is usable, so no snapshot was written");
    }
    if let Some(Tokens(list)) = &mut tokens {
        list.flush()?;
    }

    let bar = progress("writing", Some(links));
    let unreadable = problems.count;
    let on_conflict = |Conflict { key, kept, dropped }| {
        problems.add(
            dropped,
            format!(
                "slug: {:?} has another target at line {kept}, which is kept",
                key.slug.as_str()
            ),
            &bar,
        );
    };
    let built =
        builder.finish(&Cursor::default(), on_conflict, |built| bar.set_position(built.links))?;
    bar.finish_and_clear();
    tokens.map(|tokens| tokens.keep(&out)).transpose()?;

    problems.errors.sort_by_key(|problem| problem.line);
    let failed = problems.count;
    let text = format!(
        "links: {}, shards: {}, size: {}",
        built.links,
        built.shards,
        ByteSize(built.bytes)
    );
    let unchanged = links - built.links - (failed - unreadable);
    output.result(
        &Summary {
            created: built.links,
            unchanged,
            problems,
            shards: built.shards,
            bytes: built.bytes,
        },
        text,
    )?;
    ensure!(
        failed == 0,
        "the snapshot was written without {failed} of the {} rows",
        links + unreadable
    );
    Ok(())
}
