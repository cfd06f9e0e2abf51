//! The stores and the peers of a control plane, and the control planes of a node.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use atalho_controlplane::{Reach, reach_peers};
use atalho_dataplane::Control;
use atalho_protocol::describe_failure;
use atalho_protocol::v1::DescribeRequest;
use atalho_protocol::v1::feed_client::FeedClient;
use futures_util::future::join_all;
use tokio::time::timeout;
use tonic::Code;

use super::Finding;
use crate::serve::Setup;
use crate::store::{ClickStoreSettings, StoreSettings, StoreUrl};

const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn examine(setup: &Setup) -> Vec<Finding> {
    // The check of the settings tells of whatever else is wrong.
    match (setup.store(), setup.data(), setup.upstream()) {
        (Some(settings), Ok(data), _) => {
            let (store, clicks) =
                tokio::join!(store(settings, settings.url(&data)), clicks(setup.clicks(), &data));
            store.into_iter().chain([clicks]).collect()
        }
        (_, _, Ok(Some(control))) => {
            join_all(control.urls.iter().map(|url| control_plane(&control, url))).await
        }
        _ => Vec::new(),
    }
}

async fn store(settings: &StoreSettings, url: StoreUrl) -> Vec<Finding> {
    if matches!(&url, StoreUrl::Sqlite(path) if path.try_exists().is_ok_and(|exists| !exists)) {
        return vec![Finding::new("store", "none yet; the first start makes it")];
    }
    let reached =
        timeout(TIMEOUT, async { anyhow::Ok(reach_peers(settings.open(url).await?).await?) });
    let (found, peers) = match reached.await.context("it does not answer").flatten() {
        Ok(Some(peers)) => (
            Ok(format!("holds a cluster, and lists {} control planes as running", peers.len())),
            peers,
        ),
        Ok(None) => (Ok("answers, and is empty".into()), Vec::new()),
        Err(error) => (Err(error), Vec::new()),
    };
    let peer = |Reach { region, address, failure }| {
        let outcome = failure.map_or(Ok(format!("{address}, in {region}")), |cause| {
            Err(anyhow!("{address}, in {region}: {cause}"))
        });
        Finding::of(
            "peer",
            outcome,
            "start it, open that port to this host, or correct its peer_address",
        )
    };
    let remedy =
        "check `store`, its credentials and the firewall; its tables are made by the first start";
    [Finding::of("store", found, remedy)].into_iter().chain(peers.into_iter().map(peer)).collect()
}

/// A server starts without it, and nodes keep their clicks.
async fn clicks(settings: &ClickStoreSettings, data: &Path) -> Finding {
    if !settings.is_clickhouse() && !settings.sqlite(data).path().exists() {
        return Finding::new("clicks", "none yet; the first start makes their file");
    }
    let asked = async {
        let engine = settings.engine(data)?;
        timeout(TIMEOUT, engine.taken(Vec::new())).await.context("it does not answer")??;
        anyhow::Ok(format!("{} answers", engine.location()))
    };
    let outcome = asked.await;
    let has_failed = outcome.is_err();
    Finding::new("clicks", outcome.unwrap_or_else(|error| format!("{error:#}")))
        .warn_if(has_failed, "check `clicks.store` and its login; until then there are no stats")
}

async fn control_plane(control: &Control, url: &str) -> Finding {
    let mut remedy =
        "start it, open its port to this host, and see that ca_file vouches for its certificate";
    let asked = async {
        let mut feed = FeedClient::new(control.connect(url).map_err(anyhow::Error::msg)?);
        let answer = timeout(TIMEOUT, feed.describe(DescribeRequest::default()))
            .await
            .context("it does not answer")?;
        answer.map_err(|failure| {
            if matches!(failure.code(), Code::Unauthenticated | Code::PermissionDenied) {
                remedy = "put a key from `atalho key create --role node` in key_file";
            }
            anyhow!(describe_failure(&failure))
        })
    };
    let outcome = asked.await.with_context(|| url.to_owned());
    Finding::of("control plane", outcome.map(|_| format!("{url} takes the key")), remedy)
}
