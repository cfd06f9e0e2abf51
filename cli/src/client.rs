//! What the commands that call a control plane have in common.

use anyhow::anyhow;
use atalho_protocol::{Authorized, CODE_TRAILER, connect_lazily, describe_failure};
use clap::Args;

use crate::args::Data;
use crate::credentials::{Credentials, control_url};

#[derive(Args)]
pub(crate) struct Api {
    /// The control plane
    #[arg(long, global = true, env = "ATALHO_API", value_name = "URL", value_parser = control_url)]
    #[arg(default_value = "http://127.0.0.1:8081")]
    api: String,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    data: Data,
}

impl Api {
    /// Runs `calls`, and turns a failed one into words.
    pub(crate) fn call(
        self,
        calls: impl AsyncFnOnce(Authorized) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { api, credentials, data } = self;
        let key = credentials.key_for(std::slice::from_ref(&api), &data)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connect = || connect_lazily(&api, &key).map_err(anyhow::Error::msg);
        let outcome = runtime.block_on(async { calls(connect()?).await });
        outcome.map_err(|error| match error.downcast::<tonic::Status>() {
            Ok(refusal) if refusal.metadata().contains_key(CODE_TRAILER) => {
                anyhow!("{}", refusal.message())
            }
            Ok(failure) => {
                anyhow!("no answer from a control plane at {api}: {}", describe_failure(&failure))
            }
            Err(other) => other,
        })
    }
}
