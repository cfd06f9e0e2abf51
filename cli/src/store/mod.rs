//! The commands that work on a store itself, and not through a control plane.

mod backup;
mod clicks;
mod moved;
mod open;
mod restore;

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::bail;
use atalho_controlplane::{TABLES, copy_store};
pub(crate) use backup::{Backup, backup};
use clap::{Args, Subcommand};
pub(crate) use clicks::{ClickStoreSettings, ClickStoreUrl};
use indicatif::{ProgressBar, ProgressFinish};
pub(crate) use open::{StoreSettings, StoreUrl};
pub(crate) use restore::{Restore, restore};
use serde_json::json;

use crate::data::Data;
use crate::output::Output;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Copy everything in --store, keys included, to an empty store. Stop the control planes first
    Copy {
        /// The store to copy to
        #[arg(value_parser = |text: &str| text.parse().map(|url: StoreUrl| (url, text.to_owned())))]
        to: (StoreUrl, String),
        #[command(flatten)]
        from: Source,
    },
    /// Print the schema of --store for an administrator to apply: CQL, or a CloudFormation template
    Schema(Source),
}

#[derive(Args)]
pub(crate) struct Source {
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    settings: StoreSettings,
}

pub(crate) fn run(command: Command, output: Output) -> anyhow::Result<()> {
    match command {
        Command::Copy { to, from } => {
            tokio::runtime::Runtime::new()?.block_on(copy(from, to, output))
        }
        Command::Schema(Source { data, settings }) => {
            let schema = match settings.url(&data.path()?) {
                StoreUrl::Sqlite(_) => bail!("SQLite needs no preparing; give another --store"),
                StoreUrl::DynamoDb(prefix) => {
                    atalho_store_dynamodb::schema(&prefix, &settings.replicas, TABLES)
                }
                StoreUrl::Cql(address) => atalho_store_cql::schema(
                    &address,
                    &settings.replication.unwrap_or_default(),
                    TABLES,
                ),
            };
            output.result(&json!({"schema": schema}), &schema)
        }
    }
}

async fn copy(
    Source { data, settings }: Source,
    (to, written): (StoreUrl, String),
    output: Output,
) -> anyhow::Result<()> {
    let data = data.path()?;
    let name = match &to {
        // It must mean the same from any folder.
        StoreUrl::Sqlite(path) => format!("sqlite://{}", path.display()),
        _ => written,
    };
    let from = settings.open_existing(&data).await?;
    let to = settings.open_to_fill(to).await?;
    let progress = RowCounter::new();
    copy_store(from, to, |table, rows| progress.add(table, rows)).await?;
    if let StoreUrl::Sqlite(path) = settings.url(&data) {
        moved::mark(&path, &name)?;
    }
    let copied = progress.into_counts();
    let text = format!(
        "Copied {}. Set `store` to {name} for every control plane and backup, and start them.",
        in_words(&copied)
    );
    output.result(&json!({"rows": copied}), text)
}

/// Counts rows by table, and shows that to whoever is watching.
struct RowCounter {
    counts: RefCell<BTreeMap<String, u64>>,
    bar: ProgressBar,
}

impl RowCounter {
    fn new() -> Self {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Self { counts: RefCell::default(), bar }
    }

    fn add(&self, table: &str, rows: usize) {
        let mut counts = self.counts.borrow_mut();
        let count = counts.entry(table.into()).or_default();
        *count += rows as u64;
        self.bar.set_message(format!("{count} rows of {table}"));
    }

    fn into_counts(self) -> BTreeMap<String, u64> {
        self.counts.into_inner()
    }
}

fn in_words(rows: &BTreeMap<String, u64>) -> String {
    format!(
        "{} rows, {} of them links",
        rows.values().sum::<u64>(),
        rows.get("links").unwrap_or(&0)
    )
}
