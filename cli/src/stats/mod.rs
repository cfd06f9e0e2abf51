//! `atalho stats` and `atalho link stats`.

mod draw;

use atalho_protocol::Authorized;
use atalho_protocol::v1::{StatsRequest, clicks_client::ClicksClient};
use clap::Args;

use crate::client::{Api, REPLY_BYTES_MAX};
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Only links of this owner [default: your own, and for moderators everyone's]
    #[arg(long)]
    owner: Option<String>,
    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only links in this domain
    #[arg(long)]
    domain: Option<String>,
    /// How many top links [default: 10]
    #[arg(long, value_name = "N")]
    top: Option<u32>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    api: Api,
}

#[derive(Args)]
pub(crate) struct Period {
    /// A time, a date, or a duration before now such as 7d [default: the beginning]
    #[arg(long, value_name = "WHEN")]
    from: Option<String>,
    /// The same. A date is included [default: now]
    #[arg(long, value_name = "WHEN")]
    to: Option<String>,
    /// The step of the series [default: hour for up to three days]
    #[arg(long, value_parser = ["hour", "day"])]
    interval: Option<String>,
    /// With csv, a table for a spreadsheet
    #[arg(long, default_value = "chart", value_parser = ["chart", "csv"])]
    format: String,
}

pub(crate) fn run(
    Arguments { owner, tag, domain, top, period, api }: Arguments,
    output: Output,
) -> anyhow::Result<()> {
    let request = StatsRequest { owner, tag, domain, top, ..Default::default() };
    api.call(async |channel| period.show(channel, request, output).await)
}

impl Period {
    pub(crate) async fn show(
        self,
        channel: Authorized,
        request: StatsRequest,
        output: Output,
    ) -> anyhow::Result<()> {
        let Self { from, to, interval, format } = self;
        let mut client = ClicksClient::new(channel).max_decoding_message_size(REPLY_BYTES_MAX);
        let stats =
            client.get_stats(StatsRequest { from, to, interval, ..request }).await?.into_inner();
        output.result(
            &stats,
            if format == "csv" { stats.to_csv().trim_end().into() } else { draw::stats(&stats) },
        )
    }
}
