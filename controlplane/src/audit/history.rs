//! The events of one link. Its creation has no row, since the link itself tells of that, and most
//! links never change.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::{Event, EventKind, key_of};
use atalho_replication::Replication;
use atalho_store::{Db, HexKey, Kind, PURGE_AT, Process, Range, StoreError, Stored, Table, Writes};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::repo::LinkRepo;
use crate::settings::Settings;

#[derive(Serialize, Deserialize)]
pub(crate) struct HistoryRow {
    link_id: String,
    /// The event's time and id.
    pub(crate) place: String,
    pub(crate) event: Event,
    purge_at: u64,
}

impl Stored for HistoryRow {
    const TABLE: &'static Table = &Table {
        name: "link_history",
        writes: Writes::Plain,
        partition: "link_id",
        sort: "place",
        fields: &[("event", Kind::Json), (PURGE_AT, Kind::Integer)],
    };
}

/// Records each link's events, and takes the targets out of an erased link's.
pub(crate) struct LinkHistory {
    db: Db,
    process: Arc<Process>,
    link_repo: Arc<LinkRepo>,
    retention: Duration,
}

impl LinkHistory {
    pub(crate) fn new(
        replication: &Replication,
        settings: &Settings,
        link_repo: &Arc<LinkRepo>,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            link_repo: link_repo.clone(),
            retention: settings.audit_retention,
        })
    }

    pub(crate) async fn record(&self, events: &[Event]) -> Result<(), StoreError> {
        let purge_at = (self.process.now() + self.retention).seconds_rounded_up();
        let mut rows = Vec::from_iter(
            events.iter().filter(|event| event.kind != EventKind::LinkCreated).filter_map(
                |event| {
                    let place = format!("{}.{}", HexKey(event.at.millis()), event.id);
                    Some(HistoryRow {
                        link_id: event.link_id.clone()?,
                        place,
                        event: event.clone(),
                        purge_at,
                    })
                },
            ),
        );
        let late = rows
            .iter_mut()
            .filter(|row| row.event.urls.is_some())
            .map(|row| self.spare_erased(row));
        try_join_all(Vec::from_iter(late)).await?;
        if !rows.is_empty() {
            self.db.put(&rows).await?;
        }
        Ok(())
    }

    /// An edit may be recorded after the erasure that followed it.
    async fn spare_erased(&self, row: &mut HistoryRow) -> Result<(), StoreError> {
        let held = self.link_repo.get_or_salvage(&key_of(&row.event.subject)).await?.record;
        if held.is_none_or(|held| held.id != row.link_id || held.link.behaviour.tombstone) {
            row.event.urls = None;
        }
        Ok(())
    }

    /// Who did what stays, and the targets go.
    pub(crate) async fn erase(&self, link_id: &str) -> Result<(), StoreError> {
        let mut after = None;
        loop {
            let mut rows = self
                .db
                .range::<HistoryRow>(Range { after, limit: 100, ..Range::all(link_id) })
                .await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = Some(last.place.clone());
            rows.retain_mut(|row| row.event.urls.take().is_some());
            self.db.put(&rows).await?;
        }
    }
}
