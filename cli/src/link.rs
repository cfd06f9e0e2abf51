//! `atalho link`: a client of the gRPC API.

use atalho_protocol::v1::links_client::LinksClient;
use atalho_protocol::{Authorized, v1};
use clap::{Args, Subcommand};

use crate::client::Api;
use crate::output::{Output, note, table};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Any domain but the default
    #[arg(long, global = true)]
    domain: Option<String>,
    #[command(flatten)]
    api: Api,
}

#[derive(Subcommand)]
enum Command {
    /// Shorten a URL, and print the short one
    Create {
        url: String,
        /// Choose the slug, instead of drawing a token
        #[arg(long)]
        slug: Option<String>,
        /// Make the command safe to repeat for 24 hours
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Show a link
    Get {
        /// Its slug or short URL
        link: String,
    },
    /// List links, newest first
    List(Filter),
    /// Change a link
    Update {
        #[command(flatten)]
        link: Changing,
        /// The new target
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Take a link down. It can be restored during the grace period
    Delete(Changing),
    /// Revive a deleted or expired link
    Restore(Changing),
}

#[derive(Args)]
struct Changing {
    /// Its slug or short URL
    link: String,
    /// Go ahead only if this is still its etag
    #[arg(long, value_name = "ETAG")]
    if_match: Option<String>,
}

#[derive(Args)]
struct Fields {
    /// How long it lives from now: 90s, 12h, 30d, 5y or never
    #[arg(long, conflicts_with = "expires_at")]
    ttl: Option<String>,
    /// When it expires, such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// When it starts to redirect, or now
    #[arg(long, value_name = "TIME")]
    starts_at: Option<String>,
    /// 301, 302, 307 or 308
    #[arg(long, value_name = "STATUS")]
    redirect: Option<u32>,
    /// Pass the visitor's query on: off, target_wins or visitor_wins
    #[arg(long, value_name = "RULE")]
    forward_query: Option<String>,
    /// A name for people
    #[arg(long)]
    title: Option<String>,
    /// Repeat it for several. Together they replace the link's tags, and --tag '' leaves none
    #[arg(long = "tag", value_name = "TAG")]
    tags: Option<Vec<String>>,
    /// A JSON object of your own
    #[arg(long, value_name = "JSON")]
    metadata: Option<String>,
}

#[derive(Args)]
struct Filter {
    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only links in this state: scheduled, active, expired, deleted or blocked
    #[arg(long)]
    state: Option<String>,
    /// Only links with this text in their slug, target, title or tags
    #[arg(long, short = 'q', value_name = "TEXT")]
    search: Option<String>,
    /// How many to show
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on where an earlier list stopped
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
}

pub(crate) fn run(arguments: Arguments, output: Output) -> anyhow::Result<()> {
    /// A page of a thousand of the largest links.
    const REPLY_BYTES_MAX: usize = 64 << 20;

    let Arguments { command, domain, api } = arguments;
    api.call(async |channel| {
        let client = LinksClient::new(channel).max_decoding_message_size(REPLY_BYTES_MAX);
        Client { client, domain, output }.run(command).await
    })
}

struct Client {
    client: LinksClient<Authorized>,
    domain: Option<String>,
    output: Output,
}

impl Client {
    async fn run(mut self, command: Command) -> anyhow::Result<()> {
        let domain = self.domain.clone();
        let named = |Changing { link, if_match }| v1::LinkRequest {
            slug: link,
            domain: domain.clone(),
            if_match,
        };
        let link = match command {
            Command::List(filter) => return self.list(filter).await,
            Command::Create { url, slug, idempotency_key, fields } => {
                let link = Some(fields.into_new(url, slug, domain));
                let link = self
                    .client
                    .create_link(v1::CreateLinkRequest { link, idempotency_key })
                    .await?
                    .into_inner();
                self.output.result(&link, &link.short_url)?;
                note(
                    link.expires_at
                        .map_or("never expires".into(), |time| format!("expires {time}")),
                );
                return Ok(());
            }
            Command::Get { link } => {
                self.client.get_link(named(Changing { link, if_match: None })).await
            }
            Command::Update { link, url, fields } => {
                let request = v1::UpdateLinkRequest {
                    link: Some(named(link)),
                    changes: Some(fields.into_changes(url)),
                };
                self.client.update_link(request).await
            }
            Command::Delete(link) => self.client.delete_link(named(link)).await,
            Command::Restore(link) => self.client.restore_link(named(link)).await,
        };
        let link = link?.into_inner();
        self.output.result(&link, describe(link.clone()))
    }

    async fn list(
        mut self,
        Filter { tag, state, search, limit, page_token }: Filter,
    ) -> anyhow::Result<()> {
        let mut all = v1::ListLinksResponse { links: Vec::new(), next_page_token: page_token };
        let request = v1::ListLinksRequest {
            tag,
            state,
            q: search,
            domain: self.domain,
            ..Default::default()
        };
        while let wanted @ 1.. = limit.saturating_sub(all.links.len().try_into()?) {
            let (page_size, page_token) = (Some(wanted.min(1000)), all.next_page_token.take());
            let page = self.client.list_links(v1::ListLinksRequest {
                page_size,
                page_token,
                ..request.clone()
            });
            let page = page.await?.into_inner();
            all.links.extend(page.links);
            all.next_page_token = page.next_page_token;
            if all.next_page_token.is_none() {
                break;
            }
        }
        let mut rows = vec![["SHORT URL", "STATE", "EXPIRES", "TARGET"].map(String::from)];
        rows.extend(all.links.iter().cloned().map(|link| {
            let day = link.expires_at.as_deref().and_then(|time| time.get(..10)).unwrap_or("never");
            [link.short_url, link.state, day.into(), link.url]
        }));
        self.output.result(&all, table(&rows))?;
        if let Some(token) = all.next_page_token.filter(|_| !self.output.json) {
            note(format_args!("there are more: raise --limit, or go on with --page-token {token}"));
        }
        Ok(())
    }
}

impl Fields {
    fn into_changes(self, url: Option<String>) -> v1::LinkChanges {
        let Self { ttl, expires_at, starts_at, redirect, forward_query, title, tags, metadata } =
            self;
        let tags = tags.map(|tags| v1::Tags {
            values: tags.into_iter().filter(|tag| !tag.is_empty()).collect(),
        });
        v1::LinkChanges {
            url,
            title,
            tags,
            metadata,
            redirect,
            forward_query,
            starts_at,
            expires_at,
            ttl,
        }
    }

    fn into_new(self, url: String, slug: Option<String>, domain: Option<String>) -> v1::NewLink {
        let Self { ttl, expires_at, starts_at, redirect, forward_query, title, tags, metadata } =
            self;
        let tags = tags.into_iter().flatten().filter(|tag| !tag.is_empty()).collect();
        v1::NewLink {
            url,
            slug,
            domain,
            title,
            tags,
            metadata,
            redirect,
            forward_query,
            starts_at,
            expires_at,
            ttl,
        }
    }
}

fn describe(link: v1::Link) -> String {
    let rows = [
        ("short url", link.short_url),
        ("target", link.url),
        ("state", link.state),
        ("title", link.title.unwrap_or_default()),
        ("tags", link.tags.join(", ")),
        ("metadata", if link.metadata == "{}" { String::new() } else { link.metadata }),
        ("redirect", link.redirect.to_string()),
        ("forward query", link.forward_query),
        ("starts", link.starts_at.unwrap_or_default()),
        ("expires", link.expires_at.unwrap_or_else(|| "never".into())),
        ("created", link.created_at),
        ("updated", link.updated_at),
        ("owner", link.owner),
        ("etag", link.etag),
    ];
    let given = rows.into_iter().filter(|(_, value)| !value.is_empty());
    table(&Vec::from_iter(given.map(|(name, value)| [name.into(), value])))
}
