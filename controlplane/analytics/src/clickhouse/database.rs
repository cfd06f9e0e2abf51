//! Making the tables, and sending statements with the settings that exactness needs.

use std::ops::Range;
use std::time::Duration;

use clickhouse::query::Query;
use clickhouse::{Client, Row, RowWrite};

use super::Result;
use super::address::Address;
use super::row::{ALIKE, ORIGIN_TYPES, is_kind};
use crate::visit::VisitKind;

const VERSION: u32 = 1;
/// A node deletes its batch once an insert returns. And as merges are synced too, the parts that
/// they replace can go at once, which an erasure waits for.
const DURABLE: &str = "fsync_after_insert = 1, fsync_part_directory = 1, \
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 1, \
    cleanup_delay_period = 3, max_cleanup_delay_period = 10, cleanup_delay_period_random_add = 1";
const SETTINGS: [(&str, &str); 10] = [
    ("async_insert", "0"),
    // Otherwise an error could follow the status 200.
    ("wait_end_of_query", "1"),
    ("cancel_http_readonly_queries_on_client_close", "1"),
    // Few rows of one insert are alike.
    ("optimize_on_insert", "0"),
    // With more links than this, looking them up in the index takes longer than it saves.
    ("use_index_for_in_with_subqueries_max_values", "100000"),
    ("max_partitions_per_insert_block", "0"),
    ("max_partition_size_to_drop", "0"),
    ("max_table_size_to_drop", "0"),
    ("mutations_sync", "2"),
    ("alter_sync", "1"),
];
const TABLES: [&str; 12] = [
    "versions", "erased", "staged", "commits", "rollups", "names", "totals", "clicks", "misses",
    "batches", "links", "offsets",
];
/// A server takes 128 KiB in a parameter, and escapes can double a text.
const PARAMETER_BYTES_MAX: usize = 60_000;

/// One that has its tables.
#[derive(Clone)]
pub(super) struct Database {
    client: Client,
    is_replicated: bool,
}

impl Database {
    /// Each step may be repeated, also by several at once. The version is written last.
    pub(super) async fn prepare(address: &Address) -> Result<Self> {
        let client = address.client()?.with_validation(false);
        let mut client = SETTINGS
            .iter()
            .fold(client, |client, (name, value)| client.with_setting(*name, *value));
        let named = |sql| client.query_raw(sql).param("name", &address.database);
        let engine = named("SELECT engine FROM system.databases WHERE name = {name:String}");
        let engine = engine.fetch_optional::<String>().await?;
        if engine.is_none() {
            named("CREATE DATABASE IF NOT EXISTS {name:Identifier}").execute().await?;
        }
        let is_replicated = engine.is_some_and(|engine| engine == "Replicated");
        if is_replicated {
            // A majority has every write, and tables can be made while a replica is away.
            client.set_setting("insert_quorum", "auto");
            client.set_setting("distributed_ddl_output_mode", "none_only_active");
        }
        let db = Self { client: client.with_database(&address.database), is_replicated };
        db.create(
            "CREATE TABLE IF NOT EXISTS versions (version UInt32)
             ENGINE = $REPLICATEDReplacingMergeTree ORDER BY version SETTINGS $DURABLE",
        )
        .await?;
        match db.query("SELECT max(version) FROM versions").await?.fetch_one().await? {
            0 => {
                db.create(include_str!("schema.sql")).await?;
                db.write(&format!("INSERT INTO versions SELECT {VERSION}"))
                    .await?
                    .execute()
                    .await?;
            }
            VERSION => {}
            _ => return Err("a later release has written its tables".into()),
        }
        Ok(db)
    }

    async fn create(&self, statements: &str) -> Result<()> {
        let statements = statements
            .replace("$REPLICATED", if self.is_replicated { "Replicated" } else { "" })
            .replace("$DURABLE", DURABLE)
            .replace("$ORIGIN", ORIGIN_TYPES)
            .replace("$IS_CLICK", &is_kind(VisitKind::is_click))
            .replace("$IS_BOT", &is_kind(VisitKind::is_bot))
            .replace("$ALIKE", ALIKE);
        for statement in statements.split_terminator(";\n") {
            self.client.query_raw(statement).execute().await?;
        }
        Ok(())
    }

    /// The server too gives up on each statement after `deadline`.
    pub(super) fn with_deadline(mut self, deadline: Duration) -> Self {
        self.client.set_setting("max_execution_time", deadline.as_secs().to_string());
        self
    }

    /// A statement that sees every write that has returned, on any replica, to the tables that it
    /// names after `FROM`.
    pub(super) async fn query(&self, sql: &str) -> Result<Query> {
        if self.is_replicated {
            for table in TABLES.iter().filter(|table| sql.contains(&format!("FROM {table}"))) {
                let sync = format!("SYSTEM SYNC REPLICA {table} LIGHTWEIGHT");
                self.client.query_raw(&sync).execute().await?;
            }
        }
        Ok(self.client.query_raw(sql))
    }

    /// The same for an insert, which is never taken for an earlier one with the same rows.
    pub(super) async fn write(&self, sql: &str) -> Result<Query> {
        Ok(self.query(sql).await?.with_setting("insert_deduplication_token", new_token()))
    }

    /// An insert into one partition that makes one part, and so is atomic. Of those that have the
    /// same token, the server takes the first.
    pub(super) async fn write_once(&self, sql: &str, token: String) -> Result<Query> {
        let query = self.query(sql).await?.with_setting("insert_deduplication_token", token);
        let query = query.with_setting("insert_deduplicate", "1");
        let unbounded =
            ["min_insert_block_size_rows", "min_insert_block_size_bytes", "max_insert_block_size"];
        let query = query.with_setting("max_insert_threads", "1");
        Ok(unbounded.iter().fold(query, |query, name| query.with_setting(*name, "1000000000000")))
    }

    /// What tells the tokens of one write apart. A lone server notes a token before it has the
    /// part, so a kill can use one up in vain. Whoever finds that takes the next, and so all agree.
    /// Keeper notes both at once.
    pub(super) fn attempts(&self) -> Range<u32> {
        0..if self.is_replicated { 1 } else { 16 }
    }

    pub(super) async fn insert<'a, T: Row + RowWrite>(
        &self,
        table: &str,
        rows: impl IntoIterator<Item = T::Value<'a>>,
    ) -> Result<()> {
        let insert = self.client.insert::<T>(table).await?;
        let mut insert = insert.with_setting("insert_deduplication_token", new_token());
        for row in rows {
            insert.write(&row).await?;
        }
        Ok(insert.end().await?)
    }

    /// Drops the partitions whose ids are below `end`.
    pub(super) async fn drop_before(&self, table: &str, end: u64) -> Result<()> {
        let select = self.client.query_raw(
            "SELECT DISTINCT partition_id FROM system.parts
             WHERE database = currentDatabase() AND table = {table:String} AND active
                 AND toUInt64OrNull(partition_id) < {end:UInt64}",
        );
        for id in select.param("table", table).param("end", end).fetch_all::<String>().await? {
            let drop = format!("ALTER TABLE {table} DROP PARTITION ID '{}'", id.parse::<u64>()?);
            self.client.query_raw(&drop).execute().await?;
        }
        Ok(())
    }
}

/// Runs of `texts` that each fit a parameter.
pub(super) fn parameters<T: AsRef<str>>(texts: &[T]) -> std::slice::Chunks<'_, T> {
    let longest = texts.iter().map(|text| text.as_ref().len()).max().unwrap_or(0);
    texts.chunks((PARAMETER_BYTES_MAX / (longest + 3)).max(1))
}

fn new_token() -> String {
    rand::random::<u128>().to_string()
}
