//! Between our rows and DynamoDB's items.

use std::collections::HashMap;

use atalho_store::{Kind, Row, StoreError, Table, bytes_field, bytes_in};
use aws_sdk_dynamodb::types::AttributeValue::{self, B, Bool, N, S};
use serde_json::Value;

/// Names and values together.
const ITEM_BYTES_MAX: usize = 400 << 10;

pub(crate) type Item = HashMap<String, AttributeValue>;

pub(crate) fn key(table: &Table, partition: &str, sort: &str) -> Item {
    [(table.partition.into(), S(partition.into())), (table.sort.into(), S(sort.into()))].into()
}

pub(crate) fn of(table: &Table, mut row: Row) -> Result<Item, StoreError> {
    let (mut item, mut bytes) = (Item::new(), 0);
    for (field, kind) in table.columns() {
        let value = match (row.remove(field), kind) {
            (None | Some(Value::Null), _) => continue,
            (Some(Value::String(text)), Kind::Text) => S(text),
            (Some(Value::Bool(flag)), Kind::Boolean) => Bool(flag),
            (Some(number), Kind::Integer) => N(number.to_string()),
            (Some(value), Kind::Bytes) if let Some(bytes) = bytes_in(&value) => B(bytes.into()),
            (Some(value), _) => S(value.to_string()),
        };
        bytes += field.len()
            + match &value {
                S(text) | N(text) => text.len(),
                B(blob) => blob.as_ref().len(),
                _ => 1,
            };
        item.insert(field.into(), value);
    }
    if bytes > ITEM_BYTES_MAX {
        let name = table.name;
        return Err(StoreError::Unavailable(format!(
            "a row of {name} has {bytes} bytes, and DynamoDB takes 400 KiB"
        )));
    }
    Ok(item)
}

pub(crate) fn to_row(table: &Table, mut item: Item) -> Row {
    let read = |(field, kind): (&'static str, Kind)| {
        let value = match (item.remove(field)?, kind) {
            (S(text), Kind::Text) => text.into(),
            (S(text), Kind::Json) => atalho_store::json_field(&text),
            (N(number), Kind::Integer) if let Ok(number) = number.parse::<i64>() => number.into(),
            (Bool(flag), Kind::Boolean) => flag.into(),
            (B(blob), Kind::Bytes) => bytes_field(blob.as_ref()),
            // No field decodes from this, so it is this row that fails, and no other.
            (other, _) => serde_json::json!({"of another type": format!("{other:?}")}),
        };
        Some((field, value))
    };
    table.columns().filter_map(read).collect()
}
