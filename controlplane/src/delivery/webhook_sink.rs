//! Posting events to one URL, signed by Standard Webhooks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_model::Webhook;
use atalho_outbound::{Endpoint, Refusal, Sink, Undelivered};
use atalho_protocol::v1;
use atalho_store::Process;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{StreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::sync::OnceCell;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const POSTS_AT_ONCE: usize = 8;
const SECRET_PREFIX: &str = "whsec_";

pub(crate) struct WebhookSink {
    webhook: Arc<Webhook>,
    process: Arc<Process>,
    endpoint: OnceCell<Endpoint>,
}

#[tonic::async_trait]
impl Sink for WebhookSink {
    fn name(&self) -> String {
        format!("webhook {}", self.webhook.id)
    }

    async fn deliver(&self, events: &mut Vec<v1::CloudEvent>) -> Result<(), Vec<Undelivered>> {
        let connect = async || {
            Endpoint::new(
                self.webhook.url.parse().map_err(|cause| Refusal::of(&cause))?,
                ANSWER_TIMEOUT,
            )
            .map_err(|cause| Refusal::of(&cause))
        };
        let endpoint = self.endpoint.get_or_try_init(connect).await?;
        // One link's events wait for each other, and for no other link's.
        let (mut queues, mut queue_of) = (Vec::<VecDeque<_>>::new(), BTreeMap::new());
        for event in events.drain(..) {
            let index = *queue_of.entry(event.subject.clone()).or_insert(queues.len());
            queues.resize_with(queues.len().max(index + 1), VecDeque::new);
            queues[index].push_back(event);
        }
        let failures = AtomicUsize::new(0);
        let post = async |queue: &mut VecDeque<v1::CloudEvent>| {
            // With so many, the receiver is probably down, and the rest can wait.
            if failures.load(Relaxed) >= POSTS_AT_ONCE {
                return None;
            }
            let refusal = self.post_in_order(endpoint, queue).await.err()?;
            failures.fetch_add(1, Relaxed);
            Some(Undelivered { event_id: queue.front().map(|event| event.id.clone()), refusal })
        };
        let posts = stream::iter(Vec::from_iter(queues.iter_mut().map(post)))
            .buffer_unordered(POSTS_AT_ONCE);
        let undelivered = Vec::from_iter(posts.collect::<Vec<_>>().await.into_iter().flatten());
        events.extend(queues.into_iter().flatten());
        if undelivered.is_empty() { Ok(()) } else { Err(undelivered) }
    }
}

impl WebhookSink {
    pub(crate) fn new(webhook: Arc<Webhook>, process: Arc<Process>) -> Self {
        Self { webhook, process, endpoint: OnceCell::new() }
    }

    async fn post_in_order(
        &self,
        endpoint: &Endpoint,
        queue: &mut VecDeque<v1::CloudEvent>,
    ) -> Result<(), Refusal> {
        while let Some(event) = queue.front() {
            let body = serde_json::to_string(event).map_err(|cause| Refusal::of(&cause))?;
            // The signed text has dots between its parts, so the id may have none.
            let id = event.id.replace('.', "_");
            let second = self.process.now().millis() / 1000;
            let request = endpoint
                .request(reqwest::Method::POST, &[])
                .header("Content-Type", "application/cloudevents+json");
            let request =
                request.header("webhook-signature", sign(&self.webhook.key, &id, second, &body));
            Endpoint::send(
                request.header("webhook-id", id).header("webhook-timestamp", second).body(body),
            )
            .await
            .map_err(Refusal::without_what_was_said)?;
            queue.pop_front();
        }
        Ok(())
    }
}

pub(crate) fn secret_text(key: &[u8]) -> String {
    SECRET_PREFIX.to_owned() + &BASE64_STANDARD.encode(key)
}

fn sign(key: &[u8], id: &str, second: u64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    format!(
        "v1,{}",
        BASE64_STANDARD
            .encode(mac.chain_update(format!("{id}.{second}.{body}")).finalize().into_bytes())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test vector of Standard Webhooks' own libraries.
    #[test]
    fn a_signature_is_the_standards() {
        let key = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signature =
            sign(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
