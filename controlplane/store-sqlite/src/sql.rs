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
        "SELECT tbl_name, (SELECT group_concat('`' || name || '`') FROM pragma_table_info(tbl_name) WHERE pk)
         FROM sqlite_schema WHERE type = 'index' AND name = tbl_name || ?",
    )?;
    let tables = tables.query_map([PURGE_INDEX_SUFFIX], |row| Ok((row.get(0)?, row.get(1)?)))?;
    tables.collect::<Result<Vec<(String, String)>>>()?.iter().try_fold(
        false,
        |more, (name, key)| {
            let due = format!(
                "SELECT {key} FROM `{name}` WHERE {PURGE_AT} < unixepoch() LIMIT {PURGE_ROWS}"
            );
            let purged = db
                .prepare_cached(&format!("DELETE FROM `{name}` WHERE ({key}) IN ({due})"))?
                .execute([])?;
            Ok(more || purged == PURGE_ROWS)
        },
    )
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
