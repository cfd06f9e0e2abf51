//! The fields of a link, as flags and as they are shown.

use atalho_protocol::v1;
use clap::Args;

use crate::output::fields;

#[derive(Args)]
pub(super) struct Fields {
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
    /// Whose it is. Only an admin may name another than the key's own
    #[arg(long)]
    owner: Option<String>,
}

#[derive(Args)]
pub(super) struct Changes {
    /// The new target
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    fields: Fields,
    /// Add a tag, and keep the others
    #[arg(long = "add-tag", value_name = "TAG")]
    add_tags: Vec<String>,
    /// Take a tag off, and keep the others
    #[arg(long = "remove-tag", value_name = "TAG")]
    remove_tags: Vec<String>,
}

impl From<Changes> for v1::LinkChanges {
    fn from(Changes { url, fields, add_tags, remove_tags }: Changes) -> Self {
        let Fields {
            ttl,
            expires_at,
            starts_at,
            redirect,
            forward_query,
            title,
            tags,
            metadata,
            owner,
        } = fields;
        let tags = tags.map(|tags| v1::Tags { values: not_empty(tags) });
        Self {
            url,
            title,
            tags,
            metadata,
            redirect,
            forward_query,
            starts_at,
            expires_at,
            ttl,
            owner,
            add_tags,
            remove_tags,
        }
    }
}

impl Fields {
    pub(super) fn into_new(
        self,
        url: String,
        slug: Option<String>,
        domain: Option<String>,
    ) -> v1::NewLink {
        let Self {
            ttl,
            expires_at,
            starts_at,
            redirect,
            forward_query,
            title,
            tags,
            metadata,
            owner,
        } = self;
        let tags = not_empty(tags.unwrap_or_default());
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
            owner,
        }
    }
}

/// An empty value stands for an empty list, which flags cannot say otherwise.
pub(crate) fn not_empty(values: Vec<String>) -> Vec<String> {
    values.into_iter().filter(|value| !value.is_empty()).collect()
}

pub(super) fn describe(link: v1::Link) -> String {
    fields([
        ("short url", link.short_url),
        ("target", link.url),
        ("state", link.state),
        ("blocked by", link.blocked_by.unwrap_or_default()),
        ("phase", link.phase.unwrap_or_default()),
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
    ])
}
