//! `atalho store`: work on a store that no control plane is using.

mod open;

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::bail;
use atalho_controlplane::{TABLES, copy_store};
use clap::{Args, Subcommand};
use indicatif::ProgressBar;
use serde_json::json;

use crate::args::Data;
use crate::output::Output;
pub(crate) use open::StoreSettings;
use open::StoreUrl;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Copy everything in --store, keys included, to an empty store. Stop the control planes first
    Copy {
        /// The store to copy to
        to: StoreUrl,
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
    to: StoreUrl,
    output: Output,
) -> anyhow::Result<()> {
    let (from, to) = (settings.open_existing(&data.path()?).await?, settings.open(to).await?);
    let (copied, progress) =
        (RefCell::new(BTreeMap::<_, usize>::new()), ProgressBar::new_spinner());
    let on_rows = |table, rows| {
        let mut copied = copied.borrow_mut();
        let count = copied.entry(table).or_default();
        *count += rows;
        progress.set_message(format!("{count} rows of {table}"));
    };
    let outcome = copy_store(from, to, on_rows).await;
    progress.finish_and_clear();
    outcome?;
    let copied = copied.into_inner();
    let text = format!(
        "Copied {} rows, {} of them links. Start the control planes on the new store.",
        copied.values().sum::<usize>(),
        copied.get("links").unwrap_or(&0)
    );
    output.result(&json!({"rows": copied}), text)
}
