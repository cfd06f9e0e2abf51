//! `atalho export`: links on standard output, as they arrive.

use std::io::{self, BufWriter, Write};

use atalho_protocol::csv_row;
use atalho_protocol::v1::{self, links_client::LinksClient};
use clap::{Args, ValueEnum};

use crate::client::Api;
use crate::link::Filter;
use crate::output::write_failed;

#[derive(Args)]
pub(crate) struct Arguments {
    /// With csv, a cell that a spreadsheet would run gets a ' before it
    #[arg(long, default_value = "jsonl")]
    format: Format,
    #[command(flatten)]
    filter: Filter,
    /// Only links in this domain
    #[arg(long)]
    domain: Option<String>,
    #[command(flatten)]
    api: Api,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

pub(crate) fn run(Arguments { format, filter, domain, api }: Arguments) -> anyhow::Result<()> {
    api.call(async |channel| {
        let mut links =
            LinksClient::new(channel).export_links(filter.into_request(domain)).await?.into_inner();
        let mut out = BufWriter::new(io::stdout().lock());
        if format == Format::Csv {
            let names = cells(v1::Link::default()).map(|(name, _)| name);
            out.write_all(csv_row(names).as_bytes()).map_err(write_failed)?;
        }
        while let Some(link) = links.message().await? {
            let line = match format {
                Format::Jsonl => serde_json::to_string(&link)? + "\n",
                Format::Csv => csv_row(cells(link).map(|(_, cell)| cell)),
            };
            out.write_all(line.as_bytes()).map_err(write_failed)?;
        }
        out.flush().map_err(write_failed)
    })
}

fn cells(link: v1::Link) -> [(&'static str, String); 16] {
    [
        ("short_url", link.short_url),
        ("domain", link.domain),
        ("slug", link.slug),
        ("url", link.url),
        ("title", link.title.unwrap_or_default()),
        ("tags", link.tags.join(", ")),
        ("owner", link.owner),
        ("state", link.state),
        ("redirect", link.redirect.to_string()),
        ("forward_query", link.forward_query),
        ("starts_at", link.starts_at.unwrap_or_default()),
        ("expires_at", link.expires_at.unwrap_or_default()),
        ("created_at", link.created_at),
        ("updated_at", link.updated_at),
        ("metadata", link.metadata),
        ("id", link.id),
    ]
}
