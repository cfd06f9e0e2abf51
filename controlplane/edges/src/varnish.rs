//! One instance of Varnish, running `atalho.vcl`.

use std::time::Duration;

use async_trait::async_trait;
use atalho_outbound::{Edge, Endpoint, Limits, Refusal};
use atalho_snapshot::Tag;
use reqwest::Method;

use crate::{REPEAT_AFTER, texts};

/// A purge costs nothing here, so one more comes soon, for a node that was just reconnecting.
const REPEATS: [Duration; 2] = [Duration::from_millis(400), REPEAT_AFTER];

/// An instance of Varnish.
pub struct Varnish(pub Endpoint);

#[async_trait]
impl Edge for Varnish {
    fn name(&self) -> String {
        format!("varnish {}", self.0.url(&[]).origin().ascii_serialization())
    }

    fn limits(&self) -> Limits {
        Limits {
            // They fit one header line of 8 KiB.
            batch: 400,
            per_request: Duration::from_millis(5),
            per_tag: Duration::ZERO,
            burst: Duration::from_secs(1),
            repeats: &REPEATS,
            is_regional: true,
        }
    }

    async fn purge(&self, tags: &[Tag]) -> Result<(), Refusal> {
        let method = Method::from_bytes(b"PURGE").expect("it is a token");
        let (headers, _) =
            Endpoint::send(self.0.request(method, &[""]).header("xkey", texts(tags).join(" ")))
                .await?;
        if !headers.contains_key("atalho-purged") {
            return Err(Refusal::new("it is not running atalho.vcl", ""));
        }
        Ok(())
    }
}
