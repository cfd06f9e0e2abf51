//! The statements. Names come from the tables' declarations, and every value is a parameter.

use std::path::Path;
use std::time::Duration;

use atalho_store::{Kind, PURGE_AT, Page, REQUEST_ID, Range, Row, Segment, Table};
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, Error, Params, Result, params, params_from_iter};
use serde_json::Value;

const SCAN_PAGE_ROWS: usize = 512;
const PURGE_ROWS: usize = 500;
const PURGE_INDEX_SUFFIX: &str = "_by_purge_at";

pub(crate) fn connect(path: &Path) -> Result<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(2))?;
    db.set_prepared_statement_cache_capacity(128);
    // FULL syncs the write-ahead log at every commit.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;
         PRAGMA secure_delete = FAST;",
    )?;
    Ok(db)
}

pub(crate) fn prepare(db: &Connection, table: &Table) -> Result<()> {
    let Table { name, partition, sort, .. } = table;
    db.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS `{name}` (`{partition}` TEXT NOT NULL, `{sort}` TEXT NOT NULL,
         PRIMARY KEY (`{partition}`, `{sort}`)) STRICT, WITHOUT ROWID"
    ))?;
    for &(field, kind) in table.fields {
        let mut known = db.prepare_cached("SELECT 1 FROM pragma_table_info(?) WHERE name = ?")?;
        if !known.exists([name, field])? {
            let kind = if matches!(kind, Kind::Text | Kind::Json) { "TEXT" } else { "INTEGER" };
            db.execute_batch(&format!("ALTER TABLE `{name}` ADD COLUMN `{field}` {kind}"))?;
        }
        if field == PURGE_AT {
            let index = format!("{name}{PURGE_INDEX_SUFFIX}");
            db.execute_batch(&format!(
                "CREATE INDEX IF NOT EXISTS `{index}` ON `{name}` ({PURGE_AT})"
            ))?;
        }
    }
    Ok(())
}

pub(crate) fn get(db: &Connection, table: &Table, key: [String; 2]) -> Result<Option<Row>> {
    Ok(select(db, table, &by_key(table), key)?.pop())
}

pub(crate) fn range(db: &Connection, table: &Table, range: Range) -> Result<Vec<Row>> {
    let Table { partition, sort, .. } = table;
    let (past, order) = if range.descending { ("<", "DESC") } else { (">", "ASC") };
    let after =
        if range.after.is_some() { format!("AND `{sort}` {past} ?2") } else { String::new() };
    let filter = format!("`{partition}` = ?1 {after} ORDER BY `{sort}` {order} LIMIT +?3");
    select(db, table, &filter, params![range.partition, range.after, range.limit])
}

/// Segments are cut at first characters, evenly for tokens.
pub(crate) fn scan(
    db: &Connection,
    table: &Table,
    segment: Segment,
    from: Option<String>,
) -> Result<Page> {
    let edge = |index: u32| {
        let mut base62 = ('0'..='9').chain('A'..='Z').chain('a'..='z');
        let first = base62.nth(index as usize * 62 / segment.count.max(1) as usize);
        first.map(|first| if index == 0 { String::new() } else { first.into() })
    };
    let start: [String; 2] = match from {
        Some(from) => {
            serde_json::from_str(&from).map_err(|e| Error::ToSqlConversionFailure(e.into()))?
        }
        None => [edge(segment.index).unwrap_or_default(), String::new()],
    };
    let Table { partition, sort, .. } = table;
    let filter = format!(
        "(`{partition}`, `{sort}`) >= (?1, ?2) ORDER BY `{partition}`, `{sort}` LIMIT {}",
        SCAN_PAGE_ROWS + 1
    );
    let mut rows = select(db, table, &filter, start)?;
    if let Some(end) = edge(segment.index + 1) {
        rows.retain(|row| table.key_of(row).0 < end.as_str());
    }
    let next = (rows.len() > SCAN_PAGE_ROWS).then(|| rows.pop()).flatten();
    Ok(Page { rows, next: next.map(|row| serde_json::json!(table.key_of(&row)).to_string()) })
}

pub(crate) fn put(db: &Connection, table: &Table, row: &Row) -> Result<()> {
    insert(db, table, row, "REPLACE").map(drop)
}

pub(crate) fn put_if(
    db: &Connection,
    table: &Table,
    row: &Row,
    expected: Option<String>,
) -> Result<bool> {
    let Some(expected) = expected else { return insert(db, table, row, "IGNORE") };
    let (partition, sort) = table.key_of(row);
    let holds =
        format!("SELECT 1 FROM `{}` WHERE {} AND {REQUEST_ID} = ?3", table.name, by_key(table));
    Ok(db.prepare_cached(&holds)?.exists([partition, sort, &expected])?
        && insert(db, table, row, "REPLACE")?)
}

pub(crate) fn delete(db: &Connection, table: &Table, key: [String; 2]) -> Result<()> {
    let statement = format!("DELETE FROM `{}` WHERE {}", table.name, by_key(table));
    db.prepare_cached(&statement)?.execute(key).map(drop)
}

/// Drops some of the rows whose time has come, and says whether there may be more.
pub(crate) fn purge(db: &Connection) -> Result<bool> {
    let mut tables = db.prepare_cached(
        "SELECT tbl_name, (SELECT name FROM pragma_table_info(tbl_name) WHERE pk = 1),
           (SELECT name FROM pragma_table_info(tbl_name) WHERE pk = 2)
         FROM sqlite_schema WHERE type = 'index' AND name = tbl_name || ?",
    )?;
    let tables = tables.query_map([PURGE_INDEX_SUFFIX], |row| row.try_into())?;
    let (transaction, mut more) = (db.unchecked_transaction()?, false);
    for (name, partition, sort) in tables.collect::<Result<Vec<(String, String, String)>>>()? {
        // In two steps, because for one DELETE with a subquery SQLite reads the whole table.
        let mut due = db.prepare_cached(&format!(
            "SELECT `{partition}`, `{sort}` FROM `{name}` WHERE {PURGE_AT} < unixepoch() LIMIT {PURGE_ROWS}"
        ))?;
        let keys: Vec<(String, String)> =
            due.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
        more |= keys.len() == PURGE_ROWS;
        let mut delete = db.prepare_cached(&format!(
            "DELETE FROM `{name}` WHERE `{partition}` = ? AND `{sort}` = ?"
        ))?;
        keys.into_iter().try_for_each(|key| delete.execute(key).map(drop))?;
    }
    transaction.commit().map(|()| more)
}

fn by_key(Table { partition, sort, .. }: &Table) -> String {
    format!("`{partition}` = ?1 AND `{sort}` = ?2")
}

fn column_list(table: &Table) -> String {
    format!("`{}`", table.columns().map(|(name, _)| name).collect::<Vec<_>>().join("`, `"))
}

fn insert(db: &Connection, table: &Table, row: &Row, on_conflict: &str) -> Result<bool> {
    let (name, columns, marks) = (table.name, column_list(table), ", ?".repeat(table.fields.len()));
    let statement =
        format!("INSERT OR {on_conflict} INTO `{name}` ({columns}) VALUES (?, ?{marks})");
    let values = table.columns().map(|(field, kind)| match (row.get(field), kind) {
        (None | Some(Value::Null), _) => Sql::Null,
        (Some(Value::String(text)), Kind::Text) => text.clone().into(),
        (Some(&Value::Bool(flag)), Kind::Boolean) => flag.into(),
        (Some(value), Kind::Integer) if let Some(number) = value.as_i64() => number.into(),
        (Some(value), _) => value.to_string().into(),
    });
    Ok(db.prepare_cached(&statement)?.execute(params_from_iter(values))? > 0)
}

fn select(
    db: &Connection,
    table: &Table,
    filter: &str,
    parameters: impl Params,
) -> Result<Vec<Row>> {
    let statement = format!("SELECT {} FROM `{}` WHERE {filter}", column_list(table), table.name);
    let mut statement = db.prepare_cached(&statement)?;
    let rows = statement.query_map(parameters, |found| {
        let mut row = Row::new();
        for (index, (field, kind)) in table.columns().enumerate() {
            let value = match (found.get_ref(index)?, kind) {
                (ValueRef::Null, _) => continue,
                (text, Kind::Text) => text.as_str()?.into(),
                (number, Kind::Integer) => number.as_i64()?.into(),
                (flag, Kind::Boolean) => (flag.as_i64()? != 0).into(),
                (text, Kind::Json) => serde_json::from_str(text.as_str()?).map_err(|e| {
                    let cause =
                        format!("{field} in row {:?} of {}: {e}", table.key_of(&row), table.name);
                    Error::FromSqlConversionFailure(index, text.data_type(), cause.into())
                })?,
            };
            row.insert(field.into(), value);
        }
        Ok(row)
    })?;
    rows.collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use serde_json::json;

    use super::*;

    /// One thread does all the writing, so reading a large table would stop every write for seconds.
    #[test]
    fn no_statement_reads_more_of_a_table_than_it_needs() {
        const ROWS: usize = 30_000;
        let fields = &[(REQUEST_ID, Kind::Text), (PURGE_AT, Kind::Integer)];
        let table = &Table { name: "t", conditional: true, partition: "a", sort: "b", fields };
        let row = |n: usize| -> Row {
            let purge_at = if n < 3 { 1 } else { i64::MAX };
            serde_json::from_value(
                json!({"a": "p", "b": n.to_string(), REQUEST_ID: "r", PURGE_AT: purge_at}),
            )
            .unwrap()
        };
        let (mut db, steps) =
            (Connection::open_in_memory().unwrap(), Arc::new(AtomicUsize::new(0)));
        prepare(&db, table).unwrap();
        (0..ROWS).for_each(|n| put(&db, table, &row(n)).unwrap());
        let counted = steps.clone();
        db.progress_handler(1, Some(move || counted.fetch_add(1, Relaxed) == usize::MAX)).unwrap();

        let key = |n: &str| ["p", n].map(String::from);
        assert!(!purge(&db).unwrap() && get(&db, table, key("2")).unwrap().is_none());
        assert!(put_if(&db, table, &row(7), Some("r".into())).unwrap());
        delete(&db, table, key("8")).unwrap();
        for (after, descending) in
            [(None, false), (None, true), (Some("5"), false), (Some("5"), true)]
        {
            let some =
                Range { after: after.map(String::from), descending, limit: 2, ..Range::all("p") };
            assert_eq!(range(&db, table, some).unwrap().len(), 2);
        }
        let from = Some(json!(key("9")).to_string());
        assert!(scan(&db, table, Segment { index: 0, count: 1 }, from).unwrap().next.is_some());
        assert!(steps.load(Relaxed) < ROWS / 2, "{steps:?}");
    }
}
