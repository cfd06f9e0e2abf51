//! `atalho stats` and `atalho link stats`.

mod draw;
mod selection;

use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::Authorized;
use atalho_protocol::v1::{StatsRequest, clicks_client::ClicksClient};
use clap::Args;
pub(crate) use selection::{Filters, Links, Period};

use crate::client::{Api, REPLY_BYTES_MAX};
use crate::output::{Output, note};

/// Clicks that are further behind than this are worth a word.
const LATE_AFTER: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    links: Links,
    /// How many top links [default: 10]
    #[arg(long, value_name = "N")]
    top: Option<u32>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    api: Api,
}

/// The flags that the two commands share.
#[derive(Args)]
pub(crate) struct View {
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    filters: Filters,
    /// The step of the series [default: hour for up to three days]
    #[arg(long, value_parser = ["hour", "day"])]
    interval: Option<String>,
    /// With csv, a table for a spreadsheet
    #[arg(long, default_value = "chart", value_parser = ["chart", "csv"])]
    format: String,
}

pub(crate) fn run(
    Arguments { links, top, view, api }: Arguments,
    output: Output,
) -> anyhow::Result<()> {
    let Links { owner, tag, domain } = links;
    let request = StatsRequest { owner, tag, domain, top, ..Default::default() };
    api.call(async |channel| view.show(channel, request, output).await)
}

impl View {
    pub(crate) async fn show(
        self,
        channel: Authorized,
        request: StatsRequest,
        output: Output,
    ) -> anyhow::Result<()> {
        let Self { period, filters, interval, format } = self;
        let (tz, Period { from, to, .. }) = (period.zone(), period);
        let request = filters.for_stats(StatsRequest { from, to, tz, interval, ..request });
        let mut client = ClicksClient::new(channel).max_decoding_message_size(REPLY_BYTES_MAX);
        let stats = client.get_stats(request).await?.into_inner();
        output.result(
            &stats,
            if format == "csv" { stats.to_csv().trim_end().into() } else { draw::stats(&stats) },
        )?;
        note_if_late(&stats.counted_through);
        if let Some(time) = &stats.lost_before {
            note(format_args!("warning: the clicks from before {time} were lost with their file"));
        }
        if stats.coarse_visits > 0 && !output.json {
            note(format_args!(
                "{} visits of these days were counted by release 0.1, as sums by the hour or the day in UTC. They have \
                 no visitor, browser or campaign, and their times, and their share under a filter, are estimates",
                stats.coarse_visits
            ));
        }
        Ok(())
    }
}

/// Says whether it was.
pub(crate) fn note_if_late(counted_through: &str) -> bool {
    match counted_through.parse() {
        Ok(Timestamp::ZERO) => note(
            "warning: the counts of an earlier release are still being moved, and some are missing",
        ),
        Ok(through) if Timestamp::now().since(through) > LATE_AFTER => {
            note(format_args!(
                "warning: clicks are counted only through {through}, since a node has not delivered the later ones"
            ));
        }
        _ => return false,
    }
    true
}
