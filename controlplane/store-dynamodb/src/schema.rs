//! Creating tables. Where they are as they should be, this only describes them.

use std::time::Duration;

use atalho_store::{PURGE_AT, StoreError, Table};
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, CreateReplicationGroupMemberAction, KeySchemaElement,
    KeyType, ReplicaStatus, ReplicationGroupUpdate, ScalarAttributeType, TableDescription,
    TableStatus, TimeToLiveSpecification, TimeToLiveStatus,
};
use serde_json::json;

use crate::{DynamoDb, Prefix, failed};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A new replica takes ten minutes or more.
const LOOKS_MAX: usize = 3600;

/// A CloudFormation template of `tables`, for an administrator to deploy. With `replicas`, which
/// must then name the stack's own region too, they are global.
pub fn schema(prefix: &Prefix, replicas: &[String], tables: &[&Table]) -> String {
    let resource = |table: &&Table| {
        let mut properties = json!({
            "TableName": prefix.name(table),
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": keys(table).map(|(name, _)| json!({"AttributeName": name, "AttributeType": "S"})),
            "KeySchema": keys(table).map(|(name, role)| json!({"AttributeName": name, "KeyType": role.as_str()})),
        });
        if expires(table) {
            properties["TimeToLiveSpecification"] =
                json!({"AttributeName": PURGE_AT, "Enabled": true});
        }
        if !replicas.is_empty() {
            properties["StreamSpecification"] = json!({"StreamViewType": "NEW_AND_OLD_IMAGES"});
            properties["Replicas"] =
                replicas.iter().map(|region| json!({"Region": region})).collect();
        }
        let kind =
            if replicas.is_empty() { "AWS::DynamoDB::Table" } else { "AWS::DynamoDB::GlobalTable" };
        (
            table.name.replace('_', ""),
            json!({"Type": kind, "DeletionPolicy": "Retain", "Properties": properties}),
        )
    };
    format!("{:#}", json!({"Resources": serde_json::Map::from_iter(tables.iter().map(resource))}))
}

fn keys(table: &Table) -> [(&'static str, KeyType); 2] {
    [(table.partition, KeyType::Hash), (table.sort, KeyType::Range)]
}

fn expires(table: &Table) -> bool {
    table.fields.iter().any(|&(field, _)| field == PURGE_AT)
}

impl DynamoDb {
    pub(crate) async fn prepare_one(&self, table: &Table) -> Result<(), StoreError> {
        let name = self.prefix.name(table);
        let mut awaited = String::new();
        for _ in 0..LOOKS_MAX {
            let failed = |cause| {
                StoreError::Unavailable(format!(
                    "cannot prepare table {name} at {}: {cause}",
                    self.endpoint
                ))
            };
            let Some(next) = self.next_step(table, &name).await.map_err(failed)? else {
                return Ok(());
            };
            if next != awaited {
                tracing::info!("waiting for table {name}: {next}");
            }
            awaited = next;
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Err(StoreError::Unavailable(format!("table {name} is still not ready: {awaited}")))
    }

    /// Says what to wait for, unless there is nothing left to do.
    async fn next_step(&self, table: &Table, name: &str) -> Result<Option<String>, StoreError> {
        let found = match self.patient.describe_table().table_name(name).send().await {
            Err(error) if error.code() == Some("ResourceNotFoundException") => None,
            described => described.map_err(failed)?.table,
        };
        // Two regions that each made the table could never be joined.
        let maker = self.replicas.first().unwrap_or(&self.region);
        let Some(found) = found else {
            if *maker != self.region {
                return Ok(Some(format!("a control plane in {maker} has to replicate it here")));
            }
            return self.create(table, name).await;
        };
        let has = |(key, role): &(&str, KeyType)| {
            found.key_schema().iter().any(|k| k.attribute_name == *key && k.key_type == *role)
        };
        if !keys(table).iter().all(has) {
            return Err(StoreError::Unavailable("it has other keys than ours".into()));
        }
        let is_there = |region: &&String| {
            **region == self.region
                || found.replicas().iter().any(|r| r.region_name() == Some(region))
        };
        let missing = self.replicas.iter().find(|region| !is_there(region));
        if found.table_status == Some(TableStatus::Creating)
            || (missing.is_some() && is_busy(&found))
        {
            Ok(Some("it is being changed".into()))
        } else if expires(table) && !self.has_ttl(name).await? {
            let ttl =
                TimeToLiveSpecification::builder().attribute_name(PURGE_AT).enabled(true).build();
            let update = self.patient.update_time_to_live().table_name(name);
            begun(update.time_to_live_specification(ttl.map_err(failed)?).send().await)
        } else if let Some(region) = missing {
            let create = CreateReplicationGroupMemberAction::builder().region_name(region).build();
            let update = ReplicationGroupUpdate::builder().create(create.map_err(failed)?).build();
            begun(self.patient.update_table().table_name(name).replica_updates(update).send().await)
        } else {
            Ok(None)
        }
    }

    async fn create(&self, table: &Table, name: &str) -> Result<Option<String>, StoreError> {
        let mut create =
            self.patient.create_table().table_name(name).billing_mode(BillingMode::PayPerRequest);
        for (key, role) in keys(table) {
            let text = AttributeDefinition::builder()
                .attribute_name(key)
                .attribute_type(ScalarAttributeType::S);
            let element = KeySchemaElement::builder().attribute_name(key).key_type(role);
            create = create
                .attribute_definitions(text.build().map_err(failed)?)
                .key_schema(element.build().map_err(failed)?);
        }
        begun(create.send().await)
    }

    async fn has_ttl(&self, name: &str) -> Result<bool, StoreError> {
        let described = self.patient.describe_time_to_live().table_name(name).send().await;
        let status =
            described.map_err(failed)?.time_to_live_description.and_then(|t| t.time_to_live_status);
        Ok(matches!(status, Some(TimeToLiveStatus::Enabled | TimeToLiveStatus::Enabling)))
    }
}

/// A change that is refused because another control plane was quicker is as good as begun.
fn begun<T, E>(sent: Result<T, SdkError<E>>) -> Result<Option<String>, StoreError>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    const RACED: [&str; 3] =
        ["LimitExceededException", "ResourceInUseException", "ValidationException"];
    match sent {
        Ok(_) => Ok(Some("it is being changed".into())),
        Err(error) if error.code().is_some_and(|code| RACED.contains(&code)) => {
            Ok(Some(failed(error).to_string()))
        }
        Err(error) => Err(failed(error)),
    }
}

/// A table takes one change at a time.
fn is_busy(table: &TableDescription) -> bool {
    table.table_status != Some(TableStatus::Active)
        || table
            .replicas()
            .iter()
            .any(|replica| replica.replica_status != Some(ReplicaStatus::Active))
}
