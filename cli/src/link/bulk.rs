//! Changing all the links of an owner or a tag.

use std::time::Duration;

use anyhow::ensure;
use atalho_protocol::v1::links_client::LinksClient;
use atalho_protocol::{Authorized, CODE_TRAILER, v1};
use clap::Args;
use indicatif::ProgressBar;

use crate::output::{Output, note};

#[derive(Args)]
#[command(next_help_heading = "Which links")]
pub(super) struct Selection {
    /// The links of this owner
    #[arg(long, value_name = "OWNER", required_unless_present = "tagged")]
    of: Option<String>,
    /// The links with this tag
    #[arg(long, value_name = "TAG")]
    tagged: Option<String>,
    /// Only those in this state
    #[arg(long)]
    state: Option<String>,
    /// Only count them
    #[arg(long)]
    dry_run: bool,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
}

/// Applies `changes` or, with none, deletes.
pub(super) async fn run(
    mut client: LinksClient<Authorized>,
    selection: Selection,
    domain: Option<String>,
    changes: Option<v1::LinkChanges>,
    output: Output,
) -> anyhow::Result<()> {
    let Selection { of: owner, tagged: tag, state, dry_run, reason } = selection;
    let mut request = v1::BulkRequest {
        owner,
        tag,
        domain,
        state,
        changes,
        reason,
        dry_run,
        ..Default::default()
    };
    let mut all = v1::BulkResponse::default();
    let progress = ProgressBar::new_spinner();
    let outcome = loop {
        let page = match request.changes {
            Some(_) => client.bulk_update_links(request.clone()).await,
            None => client.bulk_delete_links(request.clone()).await,
        };
        let page = match page {
            Ok(page) => page.into_inner(),
            Err(refusal)
                if refusal
                    .metadata()
                    .get(CODE_TRAILER)
                    .is_some_and(|code| code == "rate_limited") =>
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            Err(failure) => break Err(failure),
        };
        all.matched += page.matched;
        all.changed += page.changed;
        all.errors.extend(page.errors);
        progress.set_message(format!("{} links", all.matched));
        request.page_token = page.next_page_token;
        if request.page_token.is_none() {
            break Ok(());
        }
    };
    progress.finish_and_clear();
    for v1::BulkError { short_url, error } in &all.errors {
        note(format_args!("{short_url}: {}", error.as_ref().map_or("", |error| &error.detail)));
    }
    if outcome.is_ok() || all.matched > 0 {
        output
            .result(&all, format_args!("{} links matched, {} changed", all.matched, all.changed))?;
    }
    outcome?;
    ensure!(all.errors.is_empty(), "{} links were not changed", all.errors.len());
    Ok(())
}
