//! Between our rows and DynamoDB's items.

use std::collections::HashMap;

use atalho_store::{Kind, Row, StoreError, Table};
use aws_sdk_dynamodb::types::AttributeValue::{self, Bool, N, S};
use serde_json::Value;

/// Names and values together.
const ITEM_BYTES_MAX: usize = 400 << 10;

type Item = HashMap<String, AttributeValue>;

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
            (Some(value), _) => S(value.to_string()),
        };
        bytes += field.len() + value.as_s().or(value.as_n()).map_or(1, String::len);
        item.insert(field.into(), value);
    }
    if bytes > ITEM_BYTES_MAX {
        let name = table.name;
        return Err(StoreError(format!(
            "a row of {name} has {bytes} bytes, and DynamoDB takes 400 KiB"
        )));
    }
    Ok(item)
}

pub(crate) fn to_row(table: &Table, mut item: Item) -> Result<Row, StoreError> {
    let mut row = Row::new();
    for (field, kind) in table.columns() {
        let value = match (item.remove(field), kind) {
            (None, _) => continue,
            (Some(S(text)), Kind::Text) => Some(text.into()),
            (Some(S(text)), Kind::Json) => serde_json::from_str(&text).ok(),
            (Some(N(number)), Kind::Integer) => number.parse::<i64>().ok().map(Value::from),
            (Some(Bool(flag)), Kind::Boolean) => Some(flag.into()),
            _ => None,
        };
        let value = value.ok_or_else(|| table.malformed(&row, field))?;
        row.insert(field.into(), value);
    }
    Ok(row)
}
