//! A store with a site in each region. Conditions hold within a site. Rows reach the others late,
//! in any order, and there the last writer wins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use atalho_model::Record;
use atalho_store::{
    Outcome, Page, REQUEST_ID, Range, Row, Segment, Store, StoreError, Stored, Table,
};
use tokio::time::Instant;

use super::planes::Machine;
use super::twin;
use super::world::{NAMES, World};

/// Longer than any run.
const UNTIL_REPAIR: Duration = Duration::from_secs(86_400);

/// A table, a partition and a sort key.
type Key = (&'static str, String, String);

/// A row or its deletion, and when it was written.
#[derive(Clone)]
struct Cell(u64, Option<Arc<Row>>);

#[derive(Default)]
pub(super) struct Site {
    cells: BTreeMap<Key, Cell>,
    /// When each is due, and where it is from.
    coming: Vec<(Instant, usize, Key, Cell)>,
    pub(super) away: bool,
}

impl Site {
    fn merge(&mut self, key: Key, cell: Cell) {
        if self.cells.get(&key).is_none_or(|held| held.0 < cell.0) {
            self.cells.insert(key, cell);
        }
    }

    fn row(&self, key: &Key) -> Option<&Row> {
        self.cells.get(key)?.1.as_deref()
    }

    fn rows_from(&self, first: Key) -> impl Iterator<Item = (&Key, &Row)> {
        let table = first.0;
        let cells = self.cells.range(first..).take_while(move |(key, _)| key.0 == table);
        cells.filter_map(|(key, cell)| Some((key, cell.1.as_deref()?)))
    }

    pub(super) fn table(&self, table: &Table) -> Vec<Row> {
        self.rows_from(key(table, "", "")).map(|(_, row)| row.clone()).collect()
    }
}

fn key(table: &Table, partition: &str, sort: &str) -> Key {
    (table.name, partition.into(), sort.into())
}

impl World {
    /// Looks at a site, once it has taken the rows that are due.
    pub(super) fn site<T>(&self, region: usize, look: impl FnOnce(&Site) -> T) -> T {
        let (state, now) = (&mut *self.state.lock(), Instant::now());
        let open = [0, 1, 2]
            .map(|from| !state.replication_cuts.contains(&(from, region)) && !state.is_lost(from));
        let site = &mut state.sites[region];
        for (.., key, cell) in
            Vec::from_iter(site.coming.extract_if(.., |row| row.0 <= now && open[row.1]))
        {
            site.merge(key, cell);
        }
        look(site)
    }

    /// Delivers the rows that replication dropped, unless their region is lost.
    pub(super) fn repair(&self) {
        let mut state = self.state.lock();
        state
            .sites
            .iter_mut()
            .flat_map(|site| &mut site.coming)
            .for_each(|row| row.0 = Instant::now());
    }

    /// What an operator does before a region joins.
    pub(super) fn fill_site(&self, region: usize, from: usize) {
        let cells = self.site(from, |site| site.cells.clone());
        cells.into_iter().for_each(|(key, cell)| self.state.lock().sites[region].merge(key, cell));
    }

    fn write(&self, region: usize, key: Key, row: Option<Row>) {
        self.trace((&key, row.as_ref().and_then(|row| row.get(REQUEST_ID)?.as_str())));
        let is_live = region != twin::SITE && !self.config.is_metered;
        row.iter().filter(|_| is_live).for_each(|row| self.check_write(region, key.0, row));
        if row.is_none() && key.0 == Record::TABLE.name {
            self.say(format_args!("site {region} deletes the row {} of {}", key.2, key.1));
        }
        let mut state = self.state.lock();
        if self.config.is_metered {
            state.write_units.count(key.0, &key.1, row.as_ref());
        }
        state.ledger.writes += 1;
        let cell = Cell(state.ledger.writes, row.map(Arc::new));
        for other in (0..NAMES.len()).filter(|&other| is_live && other != region) {
            let delay = if self.chance(0.03) { self.millis(0..9000) } else { self.millis(20..900) };
            let dropped = self.config.replication_drops_rows && !state.calm && self.chance(0.05);
            let due = Instant::now() + if dropped { UNTIL_REPAIR } else { delay };
            state.sites[other].coming.push((due, region, key.clone(), cell.clone()));
        }
        state.sites[region].merge(key, cell);
    }

    fn put_if(&self, region: usize, table: &Table, row: Row, expected: Option<&str>) -> Outcome {
        let (partition, sort) = table.key_of(&row);
        let key = key(table, partition, sort);
        if self.site(region, |site| {
            site.row(&key).and_then(|row| row[REQUEST_ID].as_str()) != expected
        }) {
            return Outcome::Conflict;
        }
        self.write(region, key, Some(row));
        Outcome::Applied
    }
}

impl Machine {
    /// The way to the store, on which the process may crash or the store refuse.
    async fn reach(&self, is_step_of_a_write: bool) -> Result<(), StoreError> {
        self.world.wait(1..5).await;
        self.step(is_step_of_a_write).await;
        let away = self.world.state.lock().sites[self.site].away;
        if away || self.world.strikes(0.003) {
            Err(StoreError::Unavailable("refused".into()))
        } else {
            Ok(())
        }
    }

    async fn read<T>(&self, look: impl FnOnce(&Site) -> T) -> Result<T, StoreError> {
        self.reach(false).await?;
        let found = self.world.site(self.site, look);
        if self.world.strikes(0.02) {
            self.world.wait(1..300).await;
        }
        Ok(found)
    }
}

#[async_trait]
impl Store for Machine {
    async fn prepare(&self, _: &[&'static Table]) -> Result<(), StoreError> {
        Ok(())
    }

    async fn get(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<Option<Row>, StoreError> {
        self.read(|site| site.row(&key(table, partition, sort)).cloned()).await
    }

    async fn put_if(
        &self,
        table: &'static Table,
        row: Row,
        expected: Option<&str>,
    ) -> Result<Outcome, StoreError> {
        let is_step = ["links", "log_entries", "idempotency"].contains(&table.name);
        let (world, region) = (self.world.clone(), self.site);
        match self.reach(is_step).await {
            Err(_) if world.chance(0.5) => return Ok(Outcome::Unknown),
            reached => reached?,
        }
        if world.strikes(0.015) {
            world.note("late put", format_args!("to {}", table.name));
            let expected = expected.map(String::from);
            tokio::spawn(async move {
                world.wait(0..4000).await;
                world.put_if(region, table, row, expected.as_deref());
            });
            return Ok(Outcome::Unknown);
        }
        let outcome = world.put_if(region, table, row, expected);
        world.wait(1..5).await;
        self.step(is_step).await;
        if world.strikes(0.03) {
            world.note("lost answer", format_args!("from {}", table.name));
            return Ok(Outcome::Unknown);
        }
        Ok(outcome)
    }

    async fn put(&self, table: &'static Table, rows: Vec<Row>) -> Result<(), StoreError> {
        self.reach(true).await?;
        for row in rows {
            let (partition, sort) = table.key_of(&row);
            self.world.write(self.site, key(table, partition, sort), Some(row));
        }
        Ok(())
    }

    async fn delete(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<(), StoreError> {
        self.reach(false).await?;
        self.world.write(self.site, key(table, partition, sort), None);
        Ok(())
    }

    async fn range(&self, table: &'static Table, range: Range) -> Result<Vec<Row>, StoreError> {
        assert!(!range.descending, "nothing lists links here");
        self.read(|site| {
            let rows =
                site.rows_from(key(table, &range.partition, range.after.as_deref().unwrap_or("")));
            let rows = rows.take_while(|(key, _)| key.1 == range.partition);
            let rows = rows.filter(|(key, _)| range.after.as_ref() != Some(&key.2));
            rows.take(range.limit as usize).map(|(_, row)| row.clone()).collect()
        })
        .await
    }

    async fn scan(
        &self,
        table: &'static Table,
        _: Segment,
        _: Option<String>,
    ) -> Result<Page, StoreError> {
        self.read(|site| Page { rows: site.table(table), next: None }).await
    }
}
