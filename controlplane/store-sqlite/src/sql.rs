//! The statements. Names come from the tables' declarations, and every value is a parameter.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use atalho_store::{
    Kind, PURGE_AT, Page, REQUEST_ID, Range, Row, Segment, Table, bytes_field, bytes_in,
};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, Error, Params, Result, params};
use serde_json::Value;

const SCAN_PAGE_ROWS: usize = 512;
const PURGE_ROWS: usize = 500;
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const PURGE_INDEX_SUFFIX: &str = "_by_purge_at";

pub(crate) fn connect_to_write(path: &Path) -> Result<Connection> {
    let db = connect_to_read(path)?;
    // FULL syncs the write-ahead log at every commit.
    db.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA cache_size = -16384; PRAGMA secure_delete = ON;",
    )?;
    pace_checkpoints(&db, false).map(|()| db)
}

/// Its cache is small, since every write of another connection empties it.
pub(crate) fn connect_to_read(path: &Path) -> Result<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(128);
    db.execute_batch("PRAGMA cache_size = -4096").map(|()| db)
}

/// A checkpoint writes each changed page to its place, and holds up all writes meanwhile. Rare and long
/// ones cost least in all, since the pages are then near each other; short ones keep latency low.
pub(crate) fn pace_checkpoints(db: &Connection, is_bulk: bool) -> Result<()> {
    let (pages, kept_bytes) = if is_bulk { (32_768, -1) } else { (1000, 5 << 20) };
    db.execute_batch(&format!(
        "PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {kept_bytes};"
    ))
}

pub(crate) fn prepare(db: &Connection, table: &'static Table) -> Result<()> {
    let Table { name, partition, sort, .. } = table;
    // Large rows are appended, and only a small index is written at random. Within the index itself,
    // a log's entry would also be read whole for every comparison of keys.
    let has_large_rows =
        table.fields.iter().any(|(_, kind)| matches!(kind, Kind::Json | Kind::Bytes));
    let layout = if has_large_rows { "" } else { ", WITHOUT ROWID" };
    db.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS `{name}` (`{partition}` TEXT NOT NULL, `{sort}` TEXT NOT NULL,
         PRIMARY KEY (`{partition}`, `{sort}`)) STRICT{layout}"
    ))?;
    for &(field, kind) in table.fields {
        let mut known = db.prepare_cached("SELECT 1 FROM pragma_table_info(?) WHERE name = ?")?;
        if !known.exists([name, field])? {
            let kind = match kind {
                Kind::Text | Kind::Json => "TEXT",
                Kind::Integer | Kind::Boolean => "INTEGER",
                Kind::Bytes => "BLOB",
            };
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

pub(crate) fn get(db: &Connection, table: &'static Table, key: [String; 2]) -> Result<Option<Row>> {
    Ok(select(db, table, &by_key(table), key)?.pop())
}

pub(crate) fn get_all(
    db: &Connection,
    table: &'static Table,
    mut partitions: Vec<String>,
) -> Result<Vec<Row>> {
    // One transaction for all, unless one is open already.
    let _reading = db.is_autocommit().then(|| db.unchecked_transaction()).transpose()?;
    let (mut select, mut rows) =
        (selecting(db, table, &format!("`{}` = ?", table.partition))?, Vec::new());
    partitions.sort_unstable();
    for partition in partitions {
        for row in select.query_map([partition], |found| row_of(table, found))? {
            rows.push(row?);
        }
    }
    Ok(rows)
}

pub(crate) fn range(db: &Connection, table: &'static Table, range: Range) -> Result<Vec<Row>> {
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
    table: &'static Table,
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
    let next = if rows.len() > SCAN_PAGE_ROWS { rows.pop() } else { None };
    Ok(Page { rows, next: next.map(|row| serde_json::json!(table.key_of(&row)).to_string()) })
}

pub(crate) fn put(db: &Connection, table: &'static Table, rows: &[Row]) -> Result<()> {
    let mut replace = inserting(db, table, "REPLACE")?;
    rows.iter().try_for_each(|row| insert(&mut replace, table, row).map(drop))
}

/// Says of each row whether it was absent.
pub(crate) fn put_all_if_absent(
    db: &Connection,
    table: &'static Table,
    rows: &[Row],
) -> Result<Vec<Result<bool>>> {
    let mut add = inserting(db, table, "IGNORE")?;
    // A failure may end the transaction, and then no more must be written.
    let add = |row| if db.is_autocommit() { Ok(false) } else { insert(&mut add, table, row) };
    Ok(rows.iter().map(add).collect())
}

pub(crate) fn put_if(
    db: &Connection,
    table: &'static Table,
    row: &Row,
    expected: Option<String>,
) -> Result<bool> {
    let Some(expected) = expected else {
        return insert(&mut inserting(db, table, "IGNORE")?, table, row);
    };
    let (partition, sort) = table.key_of(row);
    let holds =
        format!("SELECT 1 FROM `{}` WHERE {} AND {REQUEST_ID} = ?3", table.name, by_key(table));
    Ok(db.prepare_cached(&holds)?.exists([partition, sort, &expected])?
        && insert(&mut inserting(db, table, "REPLACE")?, table, row)?)
}

pub(crate) fn delete(db: &Connection, table: &'static Table, key: [String; 2]) -> Result<()> {
    let statement = format!("DELETE FROM `{}` WHERE {}", table.name, by_key(table));
    db.prepare_cached(&statement)?.execute(key).map(drop)
}

/// Drops some of the rows whose time has come, and says whether there may be more.
pub(crate) fn purge(db: &Connection, second: i64) -> Result<bool> {
    let mut tables = db.prepare_cached(
        "SELECT tbl_name, (SELECT name FROM pragma_table_info(tbl_name) WHERE pk = 1),
           (SELECT name FROM pragma_table_info(tbl_name) WHERE pk = 2)
         FROM sqlite_schema WHERE type = 'index' AND name = tbl_name || ?",
    )?;
    let tables = tables.query_map([PURGE_INDEX_SUFFIX], |row| row.try_into())?;

    let mut more = false;
    for (name, partition, sort) in tables.collect::<Result<Vec<(String, String, String)>>>()? {
        // In two steps, because for one DELETE with a subquery SQLite reads the whole table.
        let mut due = db.prepare_cached(&format!(
            "SELECT `{partition}`, `{sort}` FROM `{name}` WHERE {PURGE_AT} < ? LIMIT {PURGE_ROWS}"
        ))?;
        let keys: Vec<(String, String)> =
            due.query_map([second], |row| row.try_into())?.collect::<Result<_>>()?;
        more |= keys.len() == PURGE_ROWS;
        let mut delete = db.prepare_cached(&format!(
            "DELETE FROM `{name}` WHERE `{partition}` = ? AND `{sort}` = ?"
        ))?;
        keys.into_iter().try_for_each(|key| delete.execute(key).map(drop))?;
    }
    Ok(more)
}

fn by_key(Table { partition, sort, .. }: &Table) -> String {
    format!("`{partition}` = ?1 AND `{sort}` = ?2")
}

/// Writing out a statement with every column costs as much as running it, so each is written once.
fn with_columns<'a>(
    db: &'a Connection,
    table: &'static Table,
    form: &str,
    write: impl FnOnce(String) -> String,
) -> Result<CachedStatement<'a>> {
    thread_local! {
        static WRITTEN: RefCell<HashMap<(usize, String), String>> = RefCell::default();
    }
    WRITTEN.with_borrow_mut(|written| {
        let columns = || Vec::from_iter(table.columns().map(|(name, _)| name)).join("`, `");
        let key = (std::ptr::from_ref(table).addr(), form.into());
        db.prepare_cached(written.entry(key).or_insert_with(|| write(format!("`{}`", columns()))))
    })
}

fn inserting<'a>(
    db: &'a Connection,
    table: &'static Table,
    on_conflict: &str,
) -> Result<CachedStatement<'a>> {
    with_columns(db, table, on_conflict, |columns| {
        let name = table.name;
        let marks = ", ?".repeat(table.fields.len());
        format!("INSERT OR {on_conflict} INTO `{name}` ({columns}) VALUES (?, ?{marks})")
    })
}

fn insert(statement: &mut CachedStatement<'_>, table: &'static Table, row: &Row) -> Result<bool> {
    // What the row lacks is null.
    statement.clear_bindings();
    for (field, value) in row.iter() {
        let mut columns = table.columns().zip(1..);
        let Some(((_, kind), at)) = columns.find(|((name, _), _)| *name == field) else { continue };
        match (value, kind) {
            (Value::Null, _) => Ok(()),
            (Value::String(text), Kind::Text) => statement.raw_bind_parameter(at, text),
            (Value::Bool(flag), Kind::Boolean) => statement.raw_bind_parameter(at, flag),
            (_, Kind::Integer) if let Some(number) = value.as_i64() => {
                statement.raw_bind_parameter(at, number)
            }
            (_, Kind::Bytes) if let Some(bytes) = bytes_in(value) => {
                statement.raw_bind_parameter(at, bytes)
            }
            _ => statement.raw_bind_parameter(at, serde_json::to_string(value).unwrap_or_default()),
        }?;
    }
    Ok(statement.raw_execute()? > 0)
}

fn selecting<'a>(
    db: &'a Connection,
    table: &'static Table,
    filter: &str,
) -> Result<CachedStatement<'a>> {
    with_columns(db, table, filter, |columns| {
        format!("SELECT {columns} FROM `{}` WHERE {filter}", table.name)
    })
}

fn select(
    db: &Connection,
    table: &'static Table,
    filter: &str,
    parameters: impl Params,
) -> Result<Vec<Row>> {
    selecting(db, table, filter)?.query_map(parameters, |found| row_of(table, found))?.collect()
}

fn row_of(table: &'static Table, found: &rusqlite::Row<'_>) -> Result<Row> {
    // Checking first is several times quicker.
    let text =
        |bytes| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let mut row = Row::default();
    for (index, (field, kind)) in table.columns().enumerate() {
        let value = match (found.get_ref(index)?, kind) {
            (ValueRef::Null, _) => continue,
            (held, Kind::Text) => text(held.as_bytes()?).into(),
            (held, Kind::Integer) => held.as_i64()?.into(),
            (held, Kind::Boolean) => (held.as_i64()? != 0).into(),
            (held, Kind::Json) => atalho_store::json_field(&text(held.as_bytes()?)),
            (held, Kind::Bytes) => bytes_field(held.as_bytes()?),
        };
        row.insert(field, value);
    }
    Ok(row)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use atalho_store::Writes;
    use serde_json::json;

    use super::*;

    /// One thread does all the writing, so reading a large table would stop every write for seconds.
    #[test]
    fn no_statement_reads_more_of_a_table_than_it_needs() {
        // With and without the last, since that decides how a table is laid out.
        const FIELDS: &[(&str, Kind)] =
            &[(REQUEST_ID, Kind::Text), (PURGE_AT, Kind::Integer), ("c", Kind::Json)];
        for table in [&const { table(FIELDS) }, &const { table(FIELDS.split_at(2).0) }] {
            reads_little_of(table);
        }
    }

    const fn table(fields: &'static [(&'static str, Kind)]) -> Table {
        Table { name: "t", writes: Writes::Conditional, partition: "a", sort: "b", fields }
    }

    fn reads_little_of(table: &'static Table) {
        const ROWS: usize = 30_000;
        let row = |n: usize| -> Row {
            let purge_at = if n < 3 { 1 } else { i64::MAX };
            serde_json::from_value(
                json!({"a": "p", "b": n.to_string(), REQUEST_ID: "r", PURGE_AT: purge_at}),
            )
            .unwrap()
        };
        let mut db = Connection::open_in_memory().unwrap();
        let steps = Arc::new(AtomicUsize::new(0));
        prepare(&db, table).unwrap();
        put(&db, table, &Vec::from_iter((0..ROWS).map(row))).unwrap();
        let counted = steps.clone();
        db.progress_handler(1, Some(move || counted.fetch_add(1, Relaxed) == usize::MAX)).unwrap();

        let key = |n: &str| ["p", n].map(String::from);
        assert!(!purge(&db, 2).unwrap() && get(&db, table, key("2")).unwrap().is_none());
        assert!(put_if(&db, table, &row(7), Some("r".into())).unwrap());
        delete(&db, table, key("8")).unwrap();
        assert!(get_all(&db, table, vec!["q".into()]).unwrap().is_empty());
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
