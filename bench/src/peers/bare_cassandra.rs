//! The floor of a write on Cassandra: a link's row, by one lightweight transaction, and nothing else.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use atalho_store::{Kind, Outcome, REQUEST_ID, Row, Store, Table, Writes};
use atalho_store_cql::{Cql, Settings};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::dataset::Dataset;
use crate::load::Sample;

static LINKS: Table = Table {
    name: "bare_links",
    writes: Writes::Conditional,
    partition: "short_id",
    sort: "region",
    fields: &[(REQUEST_ID, Kind::Text), ("link_id", Kind::Text), ("long_url", Kind::Text)],
};

pub(crate) struct BareCassandra {
    store: Arc<Cql>,
    rows: u64,
    runtime: Runtime,
}

impl BareCassandra {
    /// `address` is what follows `cql://`.
    pub(crate) fn connect(address: &str, datacenter: &str) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let datacenter = Some(datacenter.into());
        let settings = Settings { datacenter, allow_periodic_sync: true, ..Settings::default() };
        let address = address.parse().map_err(|cause| anyhow!("{address}: {cause}"))?;
        let store = runtime.block_on(Cql::connect(&address, &settings))?;
        runtime.block_on(store.prepare(&[&LINKS]))?;
        Ok(Self { store: store.into(), rows: 0, runtime })
    }

    /// At a fixed rate. Latency counts from when a row was due.
    pub(crate) fn insert(
        &mut self,
        dataset: &Dataset,
        rate: u32,
        length: Duration,
    ) -> anyhow::Result<Vec<Sample>> {
        self.runtime.block_on(async {
            let (began, gap, mut puts) =
                (Instant::now(), Duration::from_secs(1) / rate.max(1), JoinSet::new());
            for due in
                (0..).map(|count| began + gap * count).take_while(|&due| due < began + length)
            {
                sleep_until(due).await;
                self.rows += 1;
                let (link, store, id) =
                    (self.rows, self.store.clone(), format!("{:024x}", self.rows));
                let slug = Dataset::slug(link).escape_ascii().to_string();
                let fields = [slug, "eu".into(), id.clone(), id, dataset.target(link)];
                let row = Row::from_iter(
                    LINKS.columns().map(|(name, _)| name).zip(fields.map(Into::into)),
                );
                puts.spawn(async move {
                    // As atalho does after a timeout.
                    while store.put_if(&LINKS, row.clone(), None).await? == Outcome::Unknown {
                        ensure!(
                            due.elapsed() < Duration::from_secs(30),
                            "Cassandra has stopped answering"
                        );
                    }
                    Ok(Sample { link, latency: due.elapsed() })
                });
            }
            puts.join_all().await.into_iter().collect()
        })
    }
}
