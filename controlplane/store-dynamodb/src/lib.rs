//! A store on DynamoDB, or on anything with its API, such as Scylla's Alternator.
//!
//! Every read is consistent, and nothing uses a transaction or a secondary index. On global tables
//! it talks to one AWS region, and its conditions hold there.

mod item;
mod schema;

use std::error::Error;
use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use atalho_store::{Outcome, Page, REQUEST_ID, Range, Row, Segment, Store, StoreError, Table};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, PutRequest, WriteRequest};
use futures_util::{StreamExt, TryStreamExt, stream};
use item::Item;
pub use schema::schema;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
/// Leaves time to repeat a heartbeat before its writer is taken for dead.
const CONDITIONAL_TIMEOUT: Duration = Duration::from_secs(1);
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(30);
/// Tries of a request that is throttled. The waits between them come to at most 1.6 s.
const ATTEMPTS: u32 = 7;
const FIRST_WAIT: Duration = Duration::from_millis(25);
/// The most that one `BatchWriteItem` takes.
const BATCH_ITEMS: usize = 25;
/// And one `BatchGetItem`.
const BATCH_KEYS: usize = 100;
const BATCHES_AT_ONCE: usize = 4;
const THROTTLED: [&str; 4] = [
    "ProvisionedThroughputExceededException",
    "ReplicatedWriteConflictException",
    "RequestLimitExceeded",
    "ThrottlingException",
];

/// What follows `dynamodb://`. Each table's name is this, an underscore and its own.
#[derive(Clone, Debug)]
pub struct Prefix(String);

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        (plain && (1..=128).contains(&text.len()))
            .then(|| Self(text.into()))
            .ok_or("a table prefix has 1 to 128 letters, digits, dots, dashes and underscores")
    }
}

impl Prefix {
    fn name(&self, table: &Table) -> String {
        format!("{}_{}", self.0, table.name)
    }
}

/// A set of tables, as one AWS region has them.
pub struct DynamoDb {
    client: Client,
    /// The SDK's own retry could make a put fail against its first try, and we would not know.
    never_retrying: Client,
    /// For changes to tables.
    patient: Client,
    prefix: Prefix,
    region: String,
    /// For messages.
    endpoint: String,
    replicas: Vec<String>,
}

impl DynamoDb {
    /// With the AWS SDK's own settings. Tables are made global, with `replicas` in those regions.
    pub async fn from_env(prefix: Prefix, replicas: Vec<String>) -> Result<Self, StoreError> {
        Self::new(&aws_config::load_defaults(BehaviorVersion::latest()).await, prefix, replicas)
    }

    /// The same with any settings.
    pub fn new(
        config: &SdkConfig,
        prefix: Prefix,
        replicas: Vec<String>,
    ) -> Result<Self, StoreError> {
        let no_region =
            || StoreError::Unavailable("DynamoDB needs an AWS region: set AWS_REGION".into());
        let region = config.region().ok_or_else(no_region)?.to_string();
        let client = |retry, timeout| {
            let timeouts = TimeoutConfig::builder().operation_attempt_timeout(timeout).build();
            let config = aws_sdk_dynamodb::config::Builder::from(config);
            Client::from_conf(config.retry_config(retry).timeout_config(timeouts).build())
        };
        let retry =
            RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(FIRST_WAIT);
        Ok(Self {
            client: client(retry.clone(), ATTEMPT_TIMEOUT),
            never_retrying: client(RetryConfig::disabled(), CONDITIONAL_TIMEOUT),
            patient: client(retry, SCHEMA_TIMEOUT),
            prefix,
            endpoint: config.endpoint_url().unwrap_or(&region).into(),
            region,
            replicas,
        })
    }

    async fn put_batch(&self, name: &str, mut writes: Vec<WriteRequest>) -> Result<(), StoreError> {
        let mut progress = BatchProgress::new(name, writes.len());
        loop {
            let sent = self.client.batch_write_item().request_items(name, writes).send().await;
            let left = sent.map_err(failed)?.unprocessed_items.and_then(|mut all| all.remove(name));
            writes = left.unwrap_or_default();
            if !progress.goes_on(writes.len()).await? {
                return Ok(());
            }
        }
    }

    async fn get_batch(&self, table: &Table, mut keys: Vec<Item>) -> Result<Vec<Row>, StoreError> {
        let name = self.prefix.name(table);
        let (mut rows, mut progress) = (Vec::new(), BatchProgress::new(&name, keys.len()));
        loop {
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true);
            let get =
                self.client.batch_get_item().request_items(&name, wanted.build().map_err(failed)?);
            let answer = get.send().await.map_err(failed)?;
            let items = answer.responses.and_then(|mut all| all.remove(&name)).unwrap_or_default();
            rows.extend(items.into_iter().map(|item| item::to_row(table, item)));
            let left = answer.unprocessed_keys.and_then(|mut all| all.remove(&name));
            keys = left.map(|left| left.keys).unwrap_or_default();
            if !progress.goes_on(keys.len()).await? {
                return Ok(rows);
            }
        }
    }
}

/// An answer to a batch may leave any part of it to be sent again.
struct BatchProgress<'a> {
    table: &'a str,
    left: usize,
    fruitless: u32,
}

impl<'a> BatchProgress<'a> {
    fn new(table: &'a str, items: usize) -> Self {
        Self { table, left: items, fruitless: 0 }
    }

    /// Waits before what is `left` is sent. False if that is nothing.
    async fn goes_on(&mut self, left: usize) -> Result<bool, StoreError> {
        let before = std::mem::replace(&mut self.left, left);
        self.fruitless = if left < before { 0 } else { self.fruitless + 1 };
        if self.fruitless == ATTEMPTS {
            return Err(StoreError::Unavailable(format!("{} is throttled", self.table)));
        } else if left > 0 {
            back_off(self.fruitless).await;
        }
        Ok(left > 0)
    }
}

#[async_trait]
impl Store for DynamoDb {
    fn site(&self) -> Option<String> {
        Some(format!("AWS region {}", self.region))
    }

    async fn prepare(&self, tables: &[&'static Table]) -> Result<(), StoreError> {
        let each = Vec::from_iter(tables.iter().map(|table| self.prepare_one(table)));
        futures_util::future::try_join_all(each).await.map(drop)
    }

    async fn get(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<Option<Row>, StoreError> {
        let get = self.client.get_item().table_name(self.prefix.name(table)).consistent_read(true);
        let found = get.set_key(Some(item::key(table, partition, sort))).send().await;
        Ok(found.map_err(failed)?.item.map(|item| item::to_row(table, item)))
    }

    async fn get_all(
        &self,
        table: &'static Table,
        partitions: Vec<String>,
        sorts: &[String],
    ) -> Result<Vec<Row>, StoreError> {
        let keys = partitions
            .iter()
            .flat_map(|partition| sorts.iter().map(move |sort| item::key(table, partition, sort)));
        let keys = Vec::from_iter(keys);
        let batches = Vec::from_iter(
            keys.chunks(BATCH_KEYS).map(|batch| self.get_batch(table, batch.into())),
        );
        stream::iter(batches).buffer_unordered(BATCHES_AT_ONCE).try_concat().await
    }

    async fn put_if(
        &self,
        table: &'static Table,
        row: Row,
        expected: Option<&str>,
    ) -> Result<Outcome, StoreError> {
        let put = self.never_retrying.put_item().table_name(self.prefix.name(table));
        let put =
            put.set_item(Some(item::of(table, row)?)).expression_attribute_names("#id", REQUEST_ID);
        let put = match expected {
            Some(id) => put
                .condition_expression("#id = :id")
                .expression_attribute_values(":id", AttributeValue::S(id.into())),
            None => put.condition_expression("attribute_not_exists(#id)"),
        };
        let mut attempt = 0;
        loop {
            let Err(error) = put.clone().send().await else { return Ok(Outcome::Applied) };
            attempt += 1;
            match error.code() {
                Some("ConditionalCheckFailedException") => return Ok(Outcome::Conflict),
                // It was refused, so this repeats nothing.
                Some(code) if THROTTLED.contains(&code) && attempt < ATTEMPTS => {
                    back_off(attempt - 1).await
                }
                _ if did_nothing(&error) => return Err(failed(error)),
                _ => return Ok(Outcome::Unknown),
            }
        }
    }

    async fn put(&self, table: &'static Table, rows: Vec<Row>) -> Result<(), StoreError> {
        let write = |row| {
            let put = PutRequest::builder().set_item(Some(item::of(table, row)?)).build();
            Ok(WriteRequest::builder().put_request(put.map_err(failed)?).build())
        };
        let writes = table
            .last_of_each_key(rows)
            .into_iter()
            .map(write)
            .collect::<Result<Vec<_>, StoreError>>()?;
        let name = self.prefix.name(table);
        let batches = Vec::from_iter(
            writes.chunks(BATCH_ITEMS).map(|batch| self.put_batch(&name, batch.into())),
        );
        stream::iter(batches).buffer_unordered(BATCHES_AT_ONCE).try_collect().await
    }

    async fn delete(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<(), StoreError> {
        let delete = self.client.delete_item().table_name(self.prefix.name(table));
        delete
            .set_key(Some(item::key(table, partition, sort)))
            .send()
            .await
            .map(drop)
            .map_err(failed)
    }

    async fn range(&self, table: &'static Table, range: Range) -> Result<Vec<Row>, StoreError> {
        let query = self.client.query().table_name(self.prefix.name(table)).consistent_read(true);
        let mut query = query
            .scan_index_forward(!range.descending)
            .key_condition_expression("#p = :p")
            .expression_attribute_names("#p", table.partition)
            .expression_attribute_values(":p", AttributeValue::S(range.partition));
        if let Some(after) = range.after {
            let past = if range.descending { "<" } else { ">" };
            query = query
                .key_condition_expression(format!("#p = :p AND #s {past} :s"))
                .expression_attribute_names("#s", table.sort)
                .expression_attribute_values(":s", AttributeValue::S(after));
        }
        let (mut rows, mut from) = (Vec::new(), None);
        while let left @ 1.. = (range.limit as usize).saturating_sub(rows.len()) {
            let page = query.clone().set_limit(left.try_into().ok()).set_exclusive_start_key(from);
            let page = page.send().await.map_err(failed)?;
            for item in page.items.unwrap_or_default() {
                rows.push(item::to_row(table, item));
            }
            // A page may be empty with more to come.
            from = page.last_evaluated_key.filter(|key| !key.is_empty());
            if from.is_none() {
                break;
            }
        }
        Ok(rows)
    }

    async fn scan(
        &self,
        table: &'static Table,
        segment: Segment,
        from: Option<String>,
    ) -> Result<Page, StoreError> {
        let from = from.map(|text| serde_json::from_str::<[String; 2]>(&text)).transpose();
        let from =
            from.map_err(failed)?.map(|[partition, sort]| item::key(table, &partition, &sort));
        let scan = self.client.scan().table_name(self.prefix.name(table)).consistent_read(true);
        let scan =
            scan.segment(segment.index.cast_signed()).total_segments(segment.count.cast_signed());
        let page = scan.set_exclusive_start_key(from).send().await.map_err(failed)?;
        let rows = page.items.unwrap_or_default().into_iter().map(|item| item::to_row(table, item));
        let last = page.last_evaluated_key.filter(|key| !key.is_empty());
        let last = last.map(|key| item::to_row(table, key));
        let next = last.map(|row| serde_json::json!(table.key_of(&row)).to_string());
        Ok(Page { rows: rows.collect(), next })
    }
}

async fn back_off(waits_before: u32) {
    tokio::time::sleep((FIRST_WAIT * (1 << waits_before)).mul_f64(rand::random())).await;
}

/// Whether a request that failed like this is sure to have changed nothing.
fn did_nothing<E: Error + 'static>(error: &SdkError<E>) -> bool {
    let refused = |cause: &(dyn Error + 'static)| {
        let kind = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        kind == Some(std::io::ErrorKind::ConnectionRefused)
    };
    match error {
        SdkError::ConstructionFailure(_) => true,
        SdkError::ServiceError(answer) => answer.raw().status().is_client_error(),
        _ => causes(error).any(refused),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The SDK's own message says little more than "service error".
fn failed(error: impl Error + 'static) -> StoreError {
    let mut all = Vec::from_iter(causes(&error).map(ToString::to_string));
    all.dedup_by(|cause, effect| effect.contains(&*cause));
    StoreError::Unavailable(format!("DynamoDB: {}", all.join(": ")))
}
