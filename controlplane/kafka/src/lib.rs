//! Events in a Kafka topic, as CloudEvents in structured mode, keyed by link.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use atalho_outbound::{Refusal, Sink, Undelivered};
use atalho_protocol::v1::CloudEvent;
use krafka::admin::NewTopic;
pub use krafka::auth::{AuthConfig, TlsConfig};
use krafka::error::ErrorCode;
use krafka::producer::Producer;
use krafka::{KrafkaError, Record};
use tokio::sync::Mutex;
use tokio::time::timeout;
use twox_hash::XxHash3_64;

/// The client's own retries end here. Ours go on for ever, each on new connections.
const TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For each partition in a request, well under the 1 MB that a broker takes by default.
const BATCH_BYTES: usize = 256 << 10;
/// For a new topic's partitions and replicas.
const BROKERS_DEFAULT: i16 = -1;

/// Where the topic is, and how to get in.
pub struct Settings {
    /// Hosts and ports, of which one must answer.
    pub brokers: Vec<String>,
    /// It is created if it is missing.
    pub topic: String,
    /// TLS and SASL, or neither.
    pub security: AuthConfig,
}

/// A topic. It connects when it has something to send.
pub struct Kafka {
    settings: Settings,
    producer: Mutex<Option<Producer>>,
}

impl Kafka {
    /// It does not connect yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings, producer: Mutex::default() }
    }

    /// The producer is idempotent, and waits for every replica that is in sync.
    async fn connect(&self) -> krafka::Result<Producer> {
        let Settings { brokers, topic, security } = &self.settings;
        let cluster = krafka::Kafka::builder(brokers.join(","))
            .client_id("atalho")
            .security(security.clone())
            .request_timeout(REQUEST_TIMEOUT)
            .connect()
            .await?;
        let admin = cluster.admin();
        if !admin.list_topics(Default::default()).await?.contains(topic) {
            let new = NewTopic::new(topic, BROKERS_DEFAULT.into(), BROKERS_DEFAULT)?;
            match admin.create_topics([new], Default::default()).await?.remove(topic) {
                Some(Err(KrafkaError::Broker { code: ErrorCode::TopicAlreadyExists, .. })) => {}
                created => created.unwrap_or(Ok(()))?,
            }
        }
        let producer = cluster.producer().batch_size(BATCH_BYTES).metrics_push(false);
        producer.delivery_timeout(TIMEOUT).max_block(TIMEOUT).build().await
    }

    /// Leaves in `events` those that have not arrived, and all after them in their partitions.
    async fn produce(
        &self,
        producer: &Producer,
        events: &mut Vec<CloudEvent>,
    ) -> krafka::Result<()> {
        let topic = &self.settings.topic;
        let partitions = producer.partitions_for(topic).await?.len().max(1) as u64;
        let mut deliveries = Vec::new();
        for event in events.iter() {
            let key = key(event);
            let partition =
                (XxHash3_64::oneshot(key.as_bytes()) % partitions).try_into().unwrap_or(0);
            let record = Record::new(topic, serde_json::to_vec(event).unwrap_or_default())
                .key(key.to_owned())
                .partition(partition)
                .header("content-type", "application/cloudevents+json");
            deliveries.push((partition, producer.enqueue(record).await?));
        }
        let (mut failed, mut outcome, mut are_left) = (BTreeSet::new(), Ok(()), Vec::new());
        for (partition, delivery) in deliveries {
            if let Err(error) = delivery.await {
                failed.insert(partition);
                outcome = outcome.and(Err(error));
            }
            are_left.push(failed.contains(&partition));
        }
        let mut are_left = are_left.into_iter();
        events.retain(|_| are_left.next().unwrap_or(true));
        outcome
    }
}

#[async_trait]
impl Sink for Kafka {
    fn name(&self) -> String {
        format!("kafka {}", self.settings.topic)
    }

    async fn deliver(&self, events: &mut Vec<CloudEvent>) -> Result<(), Vec<Undelivered>> {
        let mut held = self.producer.lock().await;
        let producer = match held.take() {
            Some(producer) => producer,
            None => timeout(TIMEOUT, self.connect())
                .await
                .map_err(|_| Refusal::new("no broker answers", ""))?
                .map_err(|error| Refusal::of(&error))?,
        };
        if let Err(error) = self.produce(&producer, events).await {
            drop(timeout(TIMEOUT, producer.close()).await);
            return Err(Refusal::of(&error).into());
        }
        *held = Some(producer);
        Ok(())
    }
}

fn key(event: &CloudEvent) -> &str {
    event.data.as_ref().and_then(|data| data.link_id.as_deref()).unwrap_or(&event.subject)
}
