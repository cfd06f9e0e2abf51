//! Creating tables. Where they are as they should be, this only describes them.

use std::time::Duration;

use atalho_store::{PURGE_AT, StoreError, Table};
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, CreateReplicationGroupMemberAction, KeySchemaElement,
    KeyType, ReplicaStatus, ReplicationGroupUpdate, ScalarAttributeType, TableDescription,
    TableStatus, TimeToLiveSpecification, TimeToLiveStatus,
};
use serde_json::json;

use crate::{DynamoDb, Prefix, failed};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A replica of an empty table takes a minute or two.
const LOOKS_MAX: usize = 600;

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
        for _ in 0..LOOKS_MAX {
            let step = self.next_step(table, &name).await;
            if step.map_err(|cause| StoreError(format!("cannot prepare table {name}: {cause}")))? {
                return Ok(());
            }
        }
        Err(StoreError(format!("table {name} is still not ready")))
    }

    /// Says whether there was nothing left to do.
    async fn next_step(&self, table: &Table, name: &str) -> Result<bool, StoreError> {
        let found = match self.client.describe_table().table_name(name).send().await {
            Err(error) if error.code() == Some("ResourceNotFoundException") => None,
            described => described.map_err(failed)?.table,
        };
        let Some(found) = found else { return self.create(table, name).await.map(|()| false) };
        let has = |(key, role): &(&str, KeyType)| {
            found.key_schema().iter().any(|k| k.attribute_name == *key && k.key_type == *role)
        };
        if !keys(table).iter().all(has) {
            return Err(StoreError("it has other keys than ours".into()));
        }
        let is_there = |region: &&String| {
            **region == self.region
                || found.replicas().iter().any(|r| r.region_name() == Some(region))
        };
        let missing = self.replicas.iter().find(|region| !is_there(region));
        if found.table_status == Some(TableStatus::Creating)
            || (missing.is_some() && is_busy(&found))
        {
            tokio::time::sleep(LOOK_EVERY).await;
        } else if expires(table) && !self.has_ttl(name).await? {
            let ttl =
                TimeToLiveSpecification::builder().attribute_name(PURGE_AT).enabled(true).build();
            let update = self.client.update_time_to_live().table_name(name);
            update.time_to_live_specification(ttl.map_err(failed)?).send().await.map_err(failed)?;
        } else if let Some(region) = missing {
            let create = CreateReplicationGroupMemberAction::builder().region_name(region).build();
            let update = ReplicationGroupUpdate::builder().create(create.map_err(failed)?).build();
            self.client
                .update_table()
                .table_name(name)
                .replica_updates(update)
                .send()
                .await
                .map_err(failed)?;
            tokio::time::sleep(LOOK_EVERY).await;
        } else {
            return Ok(true);
        }
        Ok(false)
    }

    async fn create(&self, table: &Table, name: &str) -> Result<(), StoreError> {
        let mut create =
            self.client.create_table().table_name(name).billing_mode(BillingMode::PayPerRequest);
        for (key, role) in keys(table) {
            let text = AttributeDefinition::builder()
                .attribute_name(key)
                .attribute_type(ScalarAttributeType::S);
            let element = KeySchemaElement::builder().attribute_name(key).key_type(role);
            create = create
                .attribute_definitions(text.build().map_err(failed)?)
                .key_schema(element.build().map_err(failed)?);
        }
        match create.send().await {
            // Another control plane was quicker.
            Err(error) if error.code() == Some("ResourceInUseException") => Ok(()),
            created => created.map(drop).map_err(failed),
        }
    }

    async fn has_ttl(&self, name: &str) -> Result<bool, StoreError> {
        let described = self.client.describe_time_to_live().table_name(name).send().await;
        let status =
            described.map_err(failed)?.time_to_live_description.and_then(|t| t.time_to_live_status);
        Ok(matches!(status, Some(TimeToLiveStatus::Enabled | TimeToLiveStatus::Enabling)))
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
