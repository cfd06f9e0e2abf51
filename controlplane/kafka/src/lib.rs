//! Events in a Kafka topic, as CloudEvents in structured mode, keyed by link.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use atalho_outbound::{Refusal, Sink, Undelivered};
use atalho_protocol::v1::CloudEvent;
use futures_util::future::{join_all, try_join_all};
use rskafka::BackoffConfig;
use rskafka::client::ClientBuilder;
use rskafka::client::error::Error;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
pub use rskafka::client::{Credentials, SaslConfig};
use rskafka::record::Record;
use tokio::sync::Mutex;
use tokio::time::timeout;
use twox_hash::XxHash3_64;

/// The client's own retries end here. Ours go on for ever, each on new connections.
const RETRIES_END: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(15);
/// A request stops growing here, well under the 1 MB that a broker takes by default.
const REQUEST_BYTES: usize = 512 << 10;
/// For a new topic's partitions and replicas.
const BROKERS_DEFAULT: i16 = -1;

/// Where the topic is, and how to get in.
pub struct Settings {
    /// Hosts and ports, of which one must answer.
    pub brokers: Vec<String>,
    /// It is created if it is missing.
    pub topic: String,
    /// Without it, connections are in the clear.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    /// A user and a password.
    pub sasl: Option<SaslConfig>,
}

/// A topic. It connects when it has something to send.
pub struct Kafka {
    settings: Settings,
    partitions: Mutex<Vec<PartitionClient>>,
}

impl Kafka {
    /// It does not connect yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings, partitions: Mutex::default() }
    }

    async fn connect(&self) -> Result<Vec<PartitionClient>, Error> {
        let Settings { brokers, topic, tls, sasl } = &self.settings;
        let backoff = BackoffConfig { deadline: Some(RETRIES_END), ..BackoffConfig::default() };
        let mut builder =
            ClientBuilder::new(brokers.clone()).client_id("atalho").backoff_config(backoff);
        if let Some(tls) = tls {
            builder = builder.tls_config(tls.clone());
        }
        if let Some(sasl) = sasl {
            builder = builder.sasl_config(sasl.clone());
        }
        let client = builder.build().await?;
        let find = async || {
            Ok::<_, Error>(
                client.list_topics().await?.into_iter().find(|found| found.name == *topic),
            )
        };
        let mut found = find().await?;
        if found.is_none() {
            client
                .controller_client()?
                .create_topic(topic, BROKERS_DEFAULT.into(), BROKERS_DEFAULT, 5000)
                .await?;
            found = find().await?;
        }
        let numbers = found.into_iter().flat_map(|topic| topic.partitions);
        try_join_all(Vec::from_iter(
            numbers
                .map(|number| client.partition_client(topic, number, UnknownTopicHandling::Retry)),
        ))
        .await
    }
}

#[async_trait]
impl Sink for Kafka {
    fn name(&self) -> String {
        format!("kafka {}", self.settings.topic)
    }

    async fn deliver(&self, events: &mut Vec<CloudEvent>) -> Result<(), Vec<Undelivered>> {
        let mut held = self.partitions.lock().await;
        let mut partitions = std::mem::take(&mut *held);
        if partitions.is_empty() {
            partitions = within(self.connect()).await?;
        }
        if partitions.is_empty() {
            return Err(Refusal::new("the topic is not ready", "").into());
        }
        let mut lines = vec![Vec::new(); partitions.len()];
        for event in events.drain(..) {
            let number = XxHash3_64::oneshot(key(&event).as_bytes()) % partitions.len() as u64;
            lines[usize::try_from(number).unwrap_or(0)].push(event);
        }
        let outcomes = join_all(Vec::from_iter(
            partitions.iter().zip(&mut lines).map(|(partition, line)| produce(partition, line)),
        ))
        .await;
        events.extend(lines.into_iter().flatten());
        outcomes.into_iter().collect::<Result<(), _>>()?;
        *held = partitions;
        Ok(())
    }
}

/// An event has arrived once every replica that is in sync has it.
async fn produce(partition: &PartitionClient, line: &mut Vec<CloudEvent>) -> Result<(), Refusal> {
    while !line.is_empty() {
        let mut bytes = 0;
        let fits = |record: &Record| {
            let before = bytes;
            bytes += record.approximate_size();
            before < REQUEST_BYTES
        };
        let records = Vec::from_iter(line.iter().map(record).take_while(fits));
        let count = records.len();
        within(partition.produce(records, Compression::NoCompression)).await?;
        line.drain(..count);
    }
    Ok(())
}

async fn within<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Refusal> {
    timeout(TIMEOUT, call)
        .await
        .map_err(|_| Refusal::new("no broker answers", ""))?
        .map_err(|error| Refusal::of(&error))
}

fn key(event: &CloudEvent) -> &str {
    event.data.as_ref().and_then(|data| data.link_id.as_deref()).unwrap_or(&event.subject)
}

/// Its time is now, since a topic drops what it takes for old.
fn record(event: &CloudEvent) -> Record {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Record {
        key: Some(key(event).into()),
        value: serde_json::to_vec(event).ok(),
        headers: BTreeMap::from([("content-type".into(), b"application/cloudevents+json".into())]),
        timestamp: rskafka::chrono::DateTime::UNIX_EPOCH + since_1970,
    }
}
