//! What the commands that call a control plane have in common.

use anyhow::anyhow;
use atalho_protocol::{Authorized, CODE_TRAILER, describe_failure};
use clap::Args;

use crate::credentials::{Credentials, control_url, recovery};
use crate::data::Data;

/// A page of a thousand of the largest links or domains.
pub(crate) const REPLY_BYTES_MAX: usize = 128 << 20;

/// How much of a list to show.
#[derive(Args)]
pub(crate) struct Paging {
    /// How many to show
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on where an earlier list stopped
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
}

type Page<T> = (Vec<T>, Option<String>);

impl Paging {
    /// Joins the pages that `fetch` gives for a size and a token. Returns the next token too.
    pub(crate) async fn collect<T>(
        self,
        mut fetch: impl AsyncFnMut(Option<u32>, Option<String>) -> Result<Page<T>, tonic::Status>,
    ) -> anyhow::Result<Page<T>> {
        let mut all = Vec::new();
        let mut token = self.page_token;
        while let wanted @ 1.. = self.limit.saturating_sub(all.len().try_into()?) {
            let (page, next) = fetch(Some(wanted.min(1000)), token).await?;
            all.extend(page);
            token = next;
            if token.is_none() {
                break;
            }
        }
        Ok((all, token))
    }
}

#[derive(Args)]
pub(crate) struct Api {
    /// The control plane to call
    #[arg(long, global = true, env = "ATALHO_API", value_name = "URL", value_parser = control_url)]
    #[arg(default_value = "http://127.0.0.1:8081")]
    api: String,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    pub(crate) data: Data,
}

impl Api {
    pub(crate) fn url(&self) -> &str {
        &self.api
    }

    /// Runs `calls`, and turns a failed one into words.
    pub(crate) fn call(
        self,
        calls: impl AsyncFnOnce(Authorized) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { api, credentials, data } = self;
        let urls = std::slice::from_ref(&api);
        let access = credentials.access(urls, credentials.key_for(urls, &data)?)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connect = || access.connect(&api).map_err(anyhow::Error::msg);
        let outcome = runtime.block_on(async { calls(connect()?).await });
        outcome.map_err(|error| match error.downcast::<tonic::Status>() {
            Ok(refusal)
                if refusal.code() == tonic::Code::Unauthenticated
                    && credentials.given().is_ok_and(|key| key.is_none()) =>
            {
                anyhow!("{}. If the admin key is lost, {}", refusal.message(), recovery(&data))
            }
            Ok(refusal) if refusal.metadata().contains_key(CODE_TRAILER) => {
                anyhow!("{}", refusal.message())
            }
            Ok(refusal) if refusal.code() == tonic::Code::Unimplemented => {
                anyhow!("the server at {api} does not know this call: it is an older release, or no control plane")
            }
            Ok(failure) => {
                let cause = describe_failure(&failure);
                let hint = match cause.contains("invalid peer certificate") {
                    true => ". --ca-file names the authorities to trust",
                    false => "",
                };
                anyhow!("no answer from a control plane at {api}: {cause}{hint}")
            }
            Err(other) => other,
        })
    }
}
