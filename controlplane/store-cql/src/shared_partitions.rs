//! Conditional writes to partitions that have rows of several regions.
//!
//! Paxos keeps its state by the partition, and sends each commit to every datacenter, where it
//! erases whatever has been proposed there and not yet committed. So only one datacenter may run
//! local transactions on a partition: here, that of the founding region.
//!
//! Any other region decides a write by a transaction on a row of [`LAST_WRITES`], which is its
//! datacenter's alone, and then carries it out by a plain write, which Paxos never sees. If its
//! writer dies between the two, the next writer of that row carries it out first. Readers need
//! know nothing of this.

use std::time::{Duration, Instant};

use atalho_store::{
    Kind, Outcome, REQUEST_ID, RegionRole, Row, Store, StoreError, Stored, Table, Writes, from_row,
    to_row,
};
use futures_util::future::try_join;
use scylla::value::{CqlTimestamp, CqlValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Cql, by_key, columns, failed, values};

const LAST_WRITES: Table = Table {
    name: "last_writes",
    writes: Writes::Conditional,
    partition: "subject",
    sort: "datacenter",
    fields: &[
        (REQUEST_ID, Kind::Text),
        ("micros", Kind::Integer),
        ("replaced", Kind::Text),
        ("row", Kind::Json),
    ],
};
/// A write that has not been carried out by then never is.
const KEPT_SECONDS: u16 = 60 * 60;
/// After a longer pause, a write that we did not see could have come and been forgotten.
const PAUSE_MAX: Duration = Duration::from_secs(KEPT_SECONDS as u64 / 2);
/// Each is lost only to another writer of the same row.
const ATTEMPTS_MAX: u32 = 8;

/// A partition key and a sort key.
type Key<'a> = (&'a str, &'a str);

/// The write that a datacenter has last decided on for one row.
#[derive(Serialize, Deserialize)]
struct LastWrite {
    /// The datacenter, the table and the row's keys.
    subject: String,
    datacenter: String,
    request_id: String,
    /// Its timestamp, so that carrying it out again, however late, undoes no later write.
    micros: i64,
    /// The request id that the row had. None if there was no row.
    replaced: Option<String>,
    /// None for a delete.
    row: Option<Row>,
}

/// What a write must know of the row that it replaces.
#[derive(Default)]
struct Held {
    request_id: Option<String>,
    micros: i64,
}

impl Stored for LastWrite {
    const TABLE: &'static Table = &LAST_WRITES;
}

/// `tables`, and the one that writing to them may need.
pub(crate) fn with_last_writes<'a>(tables: &[&'a Table]) -> Vec<&'a Table> {
    let is_needed = tables.iter().any(|table| table.writes == Writes::ConditionalInEveryRegion);
    tables.iter().copied().chain(is_needed.then_some(&LAST_WRITES)).collect()
}

impl Cql {
    pub(crate) fn is_indirect(&self, table: &Table) -> bool {
        table.writes == Writes::ConditionalInEveryRegion && *self.role.lock() != RegionRole::Founder
    }

    pub(crate) async fn put_indirectly(
        &self,
        table: &Table,
        row: Row,
        expected: Option<&str>,
    ) -> Result<Outcome, StoreError> {
        let key = table.key_of(&row);
        match self.decide(table, key, Some(&row), &|held| held == expected).await? {
            Ok(write) => Ok(self.carry_out(table, key, &write).await.unwrap_or(Outcome::Unknown)),
            Err(outcome) => Ok(outcome),
        }
    }

    pub(crate) async fn delete_indirectly(
        &self,
        table: &Table,
        key: Key<'_>,
    ) -> Result<(), StoreError> {
        match self.decide(table, key, None, &|held| held.is_some()).await? {
            Ok(write) => self.carry_out(table, key, &write).await.map(drop),
            Err(Outcome::Unknown) => Err(StoreError::unknown_outcome()),
            Err(_) => Ok(()),
        }
    }

    /// Its timestamp is just after the row's own, and so before that of any delete.
    pub(crate) async fn amend_plainly(&self, table: &Table, row: Row) -> Result<(), StoreError> {
        let held = self.held(table, table.key_of(&row)).await?;
        if held.request_id.as_deref() == row.get(REQUEST_ID).and_then(Value::as_str) {
            self.put_at(table, &row, held.micros.saturating_add(1), false).await?;
        }
        Ok(())
    }

    /// Decides on a write, if the request id that the row has `is_expected`. Otherwise it gives
    /// the outcome: a conflict, or unknown.
    async fn decide(
        &self,
        table: &Table,
        key: Key<'_>,
        row: Option<&Row>,
        is_expected: &(dyn Fn(Option<&str>) -> bool + Sync),
    ) -> Result<Result<LastWrite, Outcome>, StoreError> {
        let datacenter = &self.datacenter;
        let subject = json!([datacenter, table.name, key.0, key.1]).to_string();
        for attempt in 0..ATTEMPTS_MAX {
            let began = Instant::now();
            // It is read before the row is. A new row seldom has one, and then the transaction fails.
            let last = if attempt == 0 && is_expected(None) {
                None
            } else {
                self.get(&LAST_WRITES, &subject, datacenter).await?
            };
            let last: Option<LastWrite> =
                last.as_ref().map(from_row).transpose().map_err(failed)?;
            let (mut held, now) = try_join(self.held(table, key), self.micros_now()).await?;
            if let Some(last) = last.as_ref().filter(|last| last.replaced == held.request_id) {
                if self.carry_out(table, key, last).await? == Outcome::Unknown {
                    return Err(StoreError::unknown_outcome());
                }
                held = self.held(table, key).await?;
            }
            if !is_expected(held.request_id.as_deref()) {
                return Ok(Err(Outcome::Conflict));
            } else if began.elapsed() > PAUSE_MAX {
                continue;
            }

            let latest = held.micros.max(last.as_ref().map_or(0, |last| last.micros));
            let micros = now.max(latest.saturating_add(1));
            let write = LastWrite {
                subject: subject.clone(),
                datacenter: datacenter.clone(),
                request_id: micros.to_string(),
                micros,
                replaced: held.request_id,
                row: row.cloned(),
            };
            let (stored, lifetime) =
                (to_row(&write), values::set(CqlValue::Int(KEPT_SECONDS.into())));
            let seen = last.as_ref().map(|last| last.request_id.as_str());
            match self.transact(&LAST_WRITES, &stored, seen, lifetime).await? {
                Outcome::Applied => return Ok(Ok(write)),
                Outcome::Unknown => return Ok(Err(Outcome::Unknown)),
                Outcome::Conflict => {}
            }
        }
        Err(failed("too many others are writing the same row"))
    }

    /// It is safe to repeat.
    async fn carry_out(
        &self,
        table: &Table,
        key: Key<'_>,
        LastWrite { micros, replaced, row, .. }: &LastWrite,
    ) -> Result<Outcome, StoreError> {
        // Release 0.1 decides on the row itself, so while it runs we must win there too.
        let is_contested = *self.role.lock() == RegionRole::MemberBeingUpgraded;
        match (row, is_contested) {
            (Some(row), true) => {
                return self.transact(table, row, replaced.as_deref(), values::lifetime(row)).await;
            }
            (None, true) => self.delete_directly(table, key).await?,
            (Some(row), false) => self.put_at(table, row, *micros, replaced.is_none()).await?,
            (None, false) => {
                let (name, filter) = (self.name(table), by_key(table));
                let delete = format!("DELETE FROM {name} USING TIMESTAMP ? WHERE {filter}");
                self.run(delete, (micros, key.0, key.1)).await?;
            }
        }
        Ok(Outcome::Applied)
    }

    async fn put_at(
        &self,
        table: &Table,
        row: &Row,
        micros: i64,
        is_new: bool,
    ) -> Result<(), StoreError> {
        let mut values = Vec::from_iter(values::of(table, row));
        if is_new {
            values::leave_nulls_out(&mut values);
        }
        values.extend([values::lifetime(row), values::set(CqlValue::BigInt(micros))]);
        self.run(format!("{} USING TTL ? AND TIMESTAMP ?", self.insert(table)), values)
            .await
            .map(drop)
    }

    /// It reads every column, since a read repairs only those that it asks for.
    async fn held(&self, table: &Table, key: Key<'_>) -> Result<Held, StoreError> {
        let (name, columns, filter) = (self.name(table), columns(table), by_key(table));
        let select = format!(
            "SELECT {REQUEST_ID}, writetime({REQUEST_ID}), {columns} FROM {name} WHERE {filter}"
        );
        let found = self.run(select, key).await?.into_rows_result().map_err(failed)?;
        let found: Option<scylla::value::Row> = found.maybe_first_row().map_err(failed)?;
        Ok(match found.as_ref().map(|row| &row.columns[..]) {
            Some([Some(CqlValue::Text(id)), Some(CqlValue::BigInt(micros)), ..]) => {
                Held { request_id: Some(id.clone()), micros: *micros }
            }
            _ => Held::default(),
        })
    }

    /// By the servers' clocks, which date every other write. Ours could be a year ahead.
    async fn micros_now(&self) -> Result<i64, StoreError> {
        let select = "SELECT toTimestamp(now()) FROM system.local WHERE key = 'local'";
        let found = self.run(select.into(), ()).await?.into_rows_result().map_err(failed)?;
        let (CqlTimestamp(millis),) = found.first_row().map_err(failed)?;
        Ok(millis.saturating_add(1).saturating_mul(1000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    static NOTES: Table = Table {
        name: "notes",
        writes: Writes::ConditionalInEveryRegion,
        fields: &[(REQUEST_ID, Kind::Text)],
        ..LAST_WRITES
    };

    #[tokio::test]
    #[ignore = "needs Cassandra"]
    async fn a_write_whose_writer_died_is_carried_out_first_and_undoes_nothing_later() {
        let server = std::env::var("TESTBED_CQL").expect("run this under testbed/stores");
        let address = format!("{server}/died_{:x}", rand::random::<u32>()).parse().unwrap();
        let login = Some(("cassandra".into(), "cassandra".into()));
        let store =
            Cql::connect(&address, &Settings { login, ..Settings::default() }).await.unwrap();
        store.prepare(&[&NOTES]).await.unwrap();
        store.set_region_role(RegionRole::Member);
        let note = |id: &str| -> Row {
            serde_json::from_value(json!({"subject": "a", "datacenter": "b", REQUEST_ID: id}))
                .unwrap()
        };
        let (key, held) = (("a", "b"), async || store.get(&NOTES, "a", "b").await.unwrap());

        let first = note("first");
        let decided = store.decide(&NOTES, key, Some(&first), &|held| held.is_none()).await;
        let decided = decided.unwrap().unwrap();
        assert_eq!(held().await, None);
        assert_eq!(store.put_if(&NOTES, note("rival"), None).await.unwrap(), Outcome::Conflict);
        assert_eq!(held().await, Some(first));

        store.put_if(&NOTES, note("second"), Some("first")).await.unwrap();
        store.carry_out(&NOTES, key, &decided).await.unwrap();
        assert_eq!(held().await, Some(note("second")));
        store.delete(&NOTES, "a", "b").await.unwrap();
        store.carry_out(&NOTES, key, &decided).await.unwrap();
        assert_eq!(held().await, None);
    }
}
