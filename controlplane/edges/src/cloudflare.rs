//! Cloudflare's purge by cache tags.

use std::time::Duration;

use async_trait::async_trait;
use atalho_outbound::{Edge, Endpoint, Limits, Refusal};
use atalho_snapshot::Tag;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{REPEAT_AFTER, texts};

/// One zone.
pub struct Cloudflare {
    /// The API.
    pub endpoint: Endpoint,
    /// The zone's id.
    pub zone: String,
    /// With the permission Cache Purge.
    pub token: String,
    /// The account's plan.
    pub plan: Plan,
    /// How many zones share the account.
    pub share: u32,
}

/// What decides how often an account may purge.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are the vendor's names")]
pub enum Plan {
    Free,
    Pro,
    Business,
    Enterprise,
}

impl Cloudflare {
    /// Where the API is.
    pub const URL: &str = "https://api.cloudflare.com/client/v4";
}

#[async_trait]
impl Edge for Cloudflare {
    fn name(&self) -> String {
        format!("cloudflare {}", self.zone)
    }

    fn limits(&self) -> Limits {
        let (millis_each, bucket) = match self.plan {
            Plan::Free => (12_000, 25),
            Plan::Pro => (200, 25),
            Plan::Business => (100, 50),
            Plan::Enterprise => (20, 500),
        };
        let each = Duration::from_millis(millis_each);
        Limits {
            batch: 100,
            per_request: each * self.share,
            per_tag: Duration::ZERO,
            // The rest of the bucket is for requests that arrive closer together than they left.
            burst: each * (bucket * 4 / 5),
            repeats: &[REPEAT_AFTER],
            is_regional: false,
        }
    }

    async fn purge(&self, tags: &[Tag]) -> Result<(), Refusal> {
        let request = self.endpoint.request(Method::POST, &["zones", &self.zone, "purge_cache"]);
        let (_, body) =
            Endpoint::send(request.bearer_auth(&self.token).json(&json!({"tags": texts(tags)})))
                .await?;
        let is_done =
            serde_json::from_str::<Value>(&body).is_ok_and(|answer| answer["success"] == true);
        is_done.then_some(()).ok_or_else(|| Refusal::new("it reported no success", &body))
    }
}
