//! The events of one link. Its creation has no row, since the link itself tells of that, and most
//! links never change.

use atalho_model::{
    ApiError, CREATED, Caller, Event, Role, Series, bad_token, given, key_of, page_size,
};
use atalho_protocol::v1;
use atalho_store::{Kind, Numeral, PURGE_AT, Range, StoreError, Stored, Table};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::instance::Instance;
use crate::service::Service;

#[derive(Serialize, Deserialize)]
pub(crate) struct HistoryRow {
    link_id: String,
    /// The event's time and id.
    place: String,
    pub(crate) event: Event,
    purge_at: u64,
}

impl Stored for HistoryRow {
    const TABLE: &'static Table = &Table {
        name: "link_history",
        conditional: false,
        partition: "link_id",
        sort: "place",
        fields: &[("event", Kind::Json), (PURGE_AT, Kind::Integer)],
    };
}

impl Instance {
    pub(super) async fn file_histories(&self, events: &[Event]) -> Result<(), StoreError> {
        let purge_at = self.purge_at(Series::Changes);
        let mut rows = Vec::from_iter(
            events.iter().filter(|event| event.kind != CREATED).filter_map(|event| {
                let place = format!("{}.{}", Numeral(event.at.millis()), event.id);
                Some(HistoryRow {
                    link_id: event.link_id.clone()?,
                    place,
                    event: event.clone(),
                    purge_at,
                })
            }),
        );
        let late = rows
            .iter_mut()
            .filter(|row| row.event.urls.is_some())
            .map(|row| self.spare_erased(row));
        try_join_all(Vec::from_iter(late)).await?;
        if !rows.is_empty() {
            self.db.put(&rows).await?;
        }
        self.follow_erasures(events).await
    }

    /// An edit may be filed after the erasure that followed it.
    async fn spare_erased(&self, row: &mut HistoryRow) -> Result<(), StoreError> {
        let held = self.held_or_salvaged(&key_of(&row.event.subject)).await?.record;
        if held.is_none_or(|held| held.id != row.link_id || held.link.behaviour.tombstone) {
            row.event.urls = None;
        }
        Ok(())
    }

    /// Who did what stays, and the targets go.
    pub(crate) async fn erase_history(&self, link_id: &str) -> Result<(), StoreError> {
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

impl Service {
    pub(crate) async fn history(
        &self,
        caller: &Caller,
        request: v1::GetLinkHistoryRequest,
    ) -> Result<v1::ListEventsResponse, ApiError> {
        self.call("history", caller, Role::Viewer, async {
            let limit = page_size(request.page_size)?;
            let after = given(&request.page_token).map(String::from);
            let _turn = self.shares.turn(&caller.owner).await;
            let record = self.find(caller, &request.link.unwrap_or_default()).await?;
            match &after {
                Some(place)
                    if place.len() > 128 || !place.bytes().all(|byte| byte.is_ascii_graphic()) =>
                {
                    return Err(bad_token());
                }
                Some(_) => {}
                None => self.instance.wait_for_clerk().await?,
            }
            let range = Range { partition: record.id.clone(), after, descending: true, limit };
            let rows = self.instance.db.range::<HistoryRow>(range).await?;
            let next_page_token = rows.get(limit as usize - 1).map(|last| last.place.clone());
            let creation = next_page_token
                .is_none()
                .then(|| Event { owner: None, ..Event::creation(&record) });
            let events = rows.into_iter().map(|row| row.event).chain(creation);
            Ok(v1::ListEventsResponse {
                events: events.map(|event| self.present_event(event)).collect(),
                next_page_token,
            })
        })
        .await
    }
}
