//! Fastly's purge by surrogate keys.

use std::time::Duration;

use async_trait::async_trait;
use atalho_outbound::{Edge, Endpoint, Limits, Refusal};
use atalho_snapshot::Tag;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{REPEAT_AFTER, texts};

/// One service.
pub struct Fastly {
    /// The API.
    pub endpoint: Endpoint,
    /// The service's id.
    pub service: String,
    /// With the scope `purge_select`.
    pub token: String,
    /// How many services share the account.
    pub share: u32,
}

impl Fastly {
    /// Where the API is.
    pub const URL: &str = "https://api.fastly.com";
}

#[async_trait]
impl Edge for Fastly {
    fn name(&self) -> String {
        format!("fastly {}", self.service)
    }

    fn limits(&self) -> Limits {
        Limits {
            batch: 256,
            per_request: Duration::ZERO,
            // An account has 100,000 keys an hour. This leaves room for the burst.
            per_tag: Duration::from_millis(37) * self.share,
            burst: Duration::from_secs(60),
            repeats: &[REPEAT_AFTER],
            is_regional: false,
        }
    }

    /// It is a hard purge. A soft one would leave a stale copy of a link that was taken down.
    async fn purge(&self, tags: &[Tag]) -> Result<(), Refusal> {
        let keys = texts(tags);
        let request = self.endpoint.request(Method::POST, &["service", &self.service, "purge"]);
        let request =
            request.header("Fastly-Key", &self.token).header("Accept", "application/json");
        let (_, body) = Endpoint::send(request.json(&json!({"surrogate_keys": keys}))).await?;
        let ids = serde_json::from_str::<Value>(&body).unwrap_or_default();
        if keys.iter().any(|key| ids.get(key).is_none()) {
            return Err(Refusal::new("it did not confirm every key", &body));
        }
        Ok(())
    }
}
