//! Between our rows and CQL's values.

use std::time::SystemTime;

use atalho_store::{Kind, Outcome, PURGE_AT, Row, StoreError, Table, bytes_field, bytes_in};
use scylla::value::{CqlValue, MaybeUnset};
use serde_json::Value;

/// Cassandra refuses a longer one.
const TTL_SECONDS_MAX: i32 = 630_720_000;
/// It also refuses one that ends after 2038-01-19, unless it has left its default storage mode. This
/// is some days sooner, since its clock is not ours.
pub(crate) const LAST_EXPIRY: u64 = i32::MAX as u64 - 7 * 24 * 60 * 60;

pub(crate) type Bound = MaybeUnset<Option<CqlValue>>;

/// A value for each column, the keys first.
pub(crate) fn of<'a>(table: &'a Table, row: &'a Row) -> impl Iterator<Item = Bound> + 'a {
    table.columns().map(|(field, kind)| {
        MaybeUnset::Set(row.get(field).filter(|value| !value.is_null()).map(|value| {
            match (value, kind) {
                (Value::String(text), Kind::Text) => CqlValue::Text(text.clone()),
                (&Value::Bool(flag), Kind::Boolean) => CqlValue::Boolean(flag),
                (_, Kind::Integer) if let Some(number) = value.as_i64() => CqlValue::BigInt(number),
                (_, Kind::Bytes) if let Some(bytes) = bytes_in(value) => CqlValue::Blob(bytes),
                _ => CqlValue::Text(value.to_string()),
            }
        }))
    })
}

/// A null would leave a tombstone, and a new row has nothing to clear.
pub(crate) fn leave_nulls_out(values: &mut [Bound]) {
    let nulls = values.iter_mut().filter(|value| matches!(value, MaybeUnset::Set(None)));
    nulls.for_each(|value| *value = MaybeUnset::Unset);
}

pub(crate) fn set(value: CqlValue) -> Bound {
    MaybeUnset::Set(Some(value))
}

/// The row's TTL. Zero means none, which is what a row gets that must outlast any TTL.
pub(crate) fn lifetime(row: &Row) -> Bound {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let left = |end: u64| i32::try_from(end.saturating_sub(now)).unwrap_or(i32::MAX);
    let end = row.get(PURGE_AT).and_then(Value::as_u64).filter(|&end| end <= LAST_EXPIRY);
    let seconds = end.map(left);
    set(CqlValue::Int(seconds.map_or(0, |left| left.clamp(1, TTL_SECONDS_MAX))))
}

pub(crate) fn to_row(table: &Table, found: scylla::value::Row) -> Result<Row, StoreError> {
    let mut row = Row::default();
    for ((field, kind), value) in table.columns().zip(found.columns) {
        let value = match (value, kind) {
            (None, _) => continue,
            (Some(CqlValue::Text(text)), Kind::Text) => text.into(),
            (Some(CqlValue::Text(text)), Kind::Json) => atalho_store::json_field(&text),
            (Some(CqlValue::BigInt(number)), Kind::Integer) => number.into(),
            (Some(CqlValue::Boolean(flag)), Kind::Boolean) => flag.into(),
            (Some(CqlValue::Blob(bytes)), Kind::Bytes) => bytes_field(&bytes),
            _ => {
                let cause =
                    format!("the column {field} of {} has another type than ours", table.name);
                return Err(StoreError::Unavailable(cause));
            }
        };
        row.insert(field, value);
    }
    Ok(row)
}

/// Reads the reply to a lightweight transaction. After `[applied]`, Scylla always adds the old
/// row, and Cassandra only on a conflict.
pub(crate) fn outcome(reply: scylla::value::Row) -> Outcome {
    match reply.columns.first() {
        Some(Some(CqlValue::Boolean(true))) => Outcome::Applied,
        Some(Some(CqlValue::Boolean(false))) => Outcome::Conflict,
        _ => Outcome::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_servers_shapes_of_a_conditional_reply_are_read() {
        let (flag, old) = (|flag| Some(CqlValue::Boolean(flag)), Some(CqlValue::Text("a".into())));
        for (columns, expected) in [
            (vec![flag(true)], Outcome::Applied),
            (vec![flag(true), None, None], Outcome::Applied),
            (vec![flag(true), old.clone()], Outcome::Applied),
            (vec![flag(false)], Outcome::Conflict),
            (vec![flag(false), old, flag(true)], Outcome::Conflict),
            (vec![], Outcome::Unknown),
        ] {
            assert_eq!(outcome(scylla::value::Row { columns }), expected);
        }
    }
}
