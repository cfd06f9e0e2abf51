//! `atalho events` and `atalho webhook`.

use atalho_protocol::v1::{self, events_client::EventsClient};
use clap::{Args, Subcommand};

use crate::client::Api;
use crate::output::{Output, note, plain, titled};

#[derive(Args)]
pub(crate) struct WatchArguments {
    /// Go on from this one, or with start from the oldest event kept [default: now]
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    api: Api,
}

#[derive(Args)]
struct Types {
    /// Only these types, such as link.created, or link for all that begin so
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    types: Vec<String>,
}

#[derive(Args)]
pub(crate) struct WebhookArguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    api: Api,
}

#[derive(Subcommand)]
enum Command {
    /// Post every event from now on to a URL, and print the secret that signs them this once
    Add {
        url: String,
        #[command(flatten)]
        types: Types,
        /// Only what concerns this owner
        #[arg(long)]
        owner: Option<String>,
    },
    /// List the webhooks. `atalho status` says how each is doing
    List,
    /// Remove a webhook, and drop what it is owed
    Remove { id: String },
}

/// With `--json`, each line is a CloudEvent with one more attribute, `cursor`.
pub(crate) fn watch(
    WatchArguments { cursor, types: Types { types }, api }: WatchArguments,
    output: Output,
) -> anyhow::Result<()> {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        event: &'a v1::CloudEvent,
        cursor: &'a str,
    }
    api.call(async |channel| {
        let mut answers = EventsClient::new(channel)
            .watch_events(v1::WatchEventsRequest { cursor, types })
            .await?
            .into_inner();
        let mut before = String::new();
        while let Some(v1::WatchEventsResponse { events, cursor }) = answers
            .message()
            .await
            .inspect_err(|_| note(format_args!("go on with --cursor {before}")))?
        {
            for (index, event) in events.iter().enumerate() {
                let line = Line {
                    event,
                    cursor: if index + 1 == events.len() { &cursor } else { &before },
                };
                output.result(
                    &line,
                    plain(&format!("{:.19}Z  {}  {}", event.time, event.r#type, event.subject)),
                )?;
            }
            before = cursor;
        }
        Ok(())
    })
}

pub(crate) fn webhook(
    WebhookArguments { command, api }: WebhookArguments,
    output: Output,
) -> anyhow::Result<()> {
    api.call(async |channel| {
        let mut client = EventsClient::new(channel);
        match command {
            Command::Add { url, types: Types { types }, owner } => {
                let webhook = client
                    .create_webhook(v1::CreateWebhookRequest { url, types, owner })
                    .await?
                    .into_inner();
                output.result(&webhook, webhook.secret())?;
                note(format_args!("its id is {}; the secret is not shown again", webhook.id));
                Ok(())
            }
            Command::List => {
                let all = client.list_webhooks(v1::ListWebhooksRequest {}).await?.into_inner();
                output.result(&all, describe(&all.webhooks))
            }
            Command::Remove { id } => {
                let webhook =
                    client.remove_webhook(v1::RemoveWebhookRequest { id }).await?.into_inner();
                output.result(&webhook, describe(std::slice::from_ref(&webhook)))
            }
        }
    })
}

fn describe(webhooks: &[v1::Webhook]) -> String {
    let rows = webhooks.iter().cloned().map(|v1::Webhook { id, url, types, owner, .. }| {
        [
            id,
            if types.is_empty() { "all".into() } else { types.join(",") },
            owner.unwrap_or("all".into()),
            url,
        ]
    });
    titled(["ID", "TYPES", "OWNER", "URL"], rows)
}
