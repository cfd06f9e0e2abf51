//! Each region's events, in numbered pages, in the order that its clerk filed them.

use std::collections::{BTreeSet, VecDeque};

use atalho_link::RegionId;
use atalho_protocol::v1;
use atalho_snapshot::Cursor;
use atalho_store::{Kind, PURGE_AT, REQUEST_ID, Range, StoreError, Table};
use serde::{Deserialize, Serialize};

use super::Event;
use crate::db::{Db, Numeral, Stored};
use crate::error::ApiError;
use crate::instance::Instance;
use crate::owners::{Caller, Role};
use crate::paging::{EXAMINED_MAX, bad_token, given, page_size};
use crate::service::Service;

const PARTITION_PAGES: u64 = 256;
const PAGES_PER_READ: u32 = 16;

/// It is written once. Its cursor says where the next begins, so no entry is filed twice.
#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    run: String,
    page: Numeral,
    request_id: String,
    events: Vec<Event>,
    cursor: Cursor,
    purge_at: u64,
}

impl Stored for Page {
    const TABLE: &'static Table = &Table {
        name: "events",
        conditional: true,
        partition: "run",
        sort: "page",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("events", Kind::Json),
            ("cursor", Kind::Json),
            (PURGE_AT, Kind::Integer),
        ],
    };
}

fn run_of(db: &Db, region: RegionId, page: u64) -> String {
    format!("{}/{}/{}", String::from(db.cluster), region.0, page / PARTITION_PAGES)
}

/// How far a region's clerk has come. It may be one page behind.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    cluster: Numeral,
    region_id: Numeral,
    request_id: String,
    pub(super) cursor: Cursor,
    pages: u64,
}

impl Stored for Progress {
    const TABLE: &'static Table = &Table {
        name: "clerks",
        conditional: true,
        partition: "cluster",
        sort: "region_id",
        fields: &[(REQUEST_ID, Kind::Text), ("cursor", Kind::Json), ("pages", Kind::Integer)],
    };
}

impl Progress {
    pub(super) async fn of(db: &Db, region: RegionId) -> Result<Self, StoreError> {
        let (cluster, region_id) = (db.cluster, Numeral(region.0.into()));
        let stored = db.get(&String::from(cluster), &String::from(region_id)).await?;
        Ok(stored.unwrap_or(Self {
            cluster,
            region_id,
            request_id: String::new(),
            cursor: Cursor::default(),
            pages: 0,
        }))
    }

    /// Ours, and in the logs of `wanted` regions as far as any clerk has come.
    pub(super) async fn take_up(
        db: &Db,
        here: RegionId,
        wanted: impl Fn(RegionId) -> bool,
    ) -> Result<Self, StoreError> {
        let mut ours = Self::of(db, here).await?;
        while let Some(page) = db
            .get::<Page>(&run_of(db, here, ours.pages), &String::from(Numeral(ours.pages)))
            .await?
        {
            (ours.cursor, ours.pages) = (ours.cursor.union(&page.cursor), ours.pages + 1);
        }
        for other in db.range::<Self>(Range::all(db.cluster)).await? {
            ours.cursor =
                ours.cursor.union(&other.cursor.only(|region| region != here && wanted(region)));
        }
        ours.save(db).await.map(|_| ours)
    }

    /// Files the `events` up to `cursor`. False if another clerk has been at work.
    pub(super) async fn advance(
        &mut self,
        instance: &Instance,
        cursor: Cursor,
        mut events: Vec<Event>,
    ) -> Result<bool, StoreError> {
        let db = &instance.db;
        if !events.is_empty() {
            events.iter_mut().for_each(|event| event.urls = None);
            let page = Page {
                run: run_of(db, instance.regions.here, self.pages),
                page: Numeral(self.pages),
                request_id: db.process.request_id(),
                events,
                cursor: cursor.clone(),
                purge_at: instance.events_purge_at(),
            };
            if !db.swap(&page, None).await? {
                return Ok(false);
            }
            instance.metrics.events.inc_by(page.events.len() as u64);
            self.pages += 1;
        }
        self.cursor = cursor;
        self.save(db).await
    }

    async fn save(&mut self, db: &Db) -> Result<bool, StoreError> {
        let expected = std::mem::replace(&mut self.request_id, db.process.request_id());
        db.swap(self, Some(&*expected).filter(|id| !id.is_empty())).await
    }
}

impl Instance {
    pub(super) fn events_purge_at(&self) -> u64 {
        (self.process.now() + self.settings.audit_retention).millis().div_ceil(1000)
    }
}

/// Reads one region's events backwards.
struct Reader {
    region: RegionId,
    /// What is left comes before this page and this event in it.
    before: (u64, usize),
    next: VecDeque<((u64, usize), Event)>,
}

impl Reader {
    /// Leaves `next` empty only at the end.
    async fn fill(&mut self, db: &Db) -> Result<(), StoreError> {
        // The newest pages of another region may not be here yet, so one empty run is not the end.
        for _ in 0..2 {
            let (page, index) = self.before;
            let Some(last) = page.checked_sub((index == 0).into()).filter(|_| self.next.is_empty())
            else {
                return Ok(());
            };
            let after = Some(Numeral(last.saturating_add(1)).into());
            let range = Range {
                partition: run_of(db, self.region, last),
                after,
                descending: true,
                limit: PAGES_PER_READ,
            };
            for Page { page, events, .. } in db.range::<Page>(range).await? {
                let placed = events
                    .into_iter()
                    .enumerate()
                    .rev()
                    .map(|(index, event)| ((page.0, index), event));
                self.next.extend(placed.filter(|(place, _)| *place < self.before));
            }
            if self.next.is_empty() {
                self.before = (last / PARTITION_PAGES * PARTITION_PAGES, 0);
            }
        }
        if self.next.is_empty() {
            self.before = (0, 0);
        }
        Ok(())
    }

    fn from_token(text: &str) -> Option<Self> {
        let [region, page, index] = Vec::from_iter(text.split('.')).try_into().ok()?;
        let before = (page.parse().ok()?, index.parse().ok()?);
        Some(Self { region: RegionId(region.parse().ok()?), before, next: VecDeque::new() })
    }

    fn token(&self) -> String {
        format!("{}.{}.{}", self.region.0, self.before.0, self.before.1)
    }
}

impl Service {
    pub(crate) async fn list_events(
        &self,
        caller: &Caller,
        request: v1::ListEventsRequest,
    ) -> Result<v1::ListEventsResponse, ApiError> {
        let wanted = |Event { kind, actor, owner, .. }: &Event| {
            given(&request.r#type)
                .is_none_or(|asked| kind == asked || kind.split('.').next() == Some(asked))
                && given(&request.actor).is_none_or(|asked| {
                    actor.name == asked || actor.key_id.as_deref() == Some(asked)
                })
                && given(&request.owner).is_none_or(|asked| owner.as_deref() == Some(asked))
        };
        self.call("list_events", caller, Role::Moderator, async {
            let size = page_size(request.page_size)? as usize;
            let mut readers = self.readers(given(&request.page_token)).await?;
            let (mut events, mut seen) = (Vec::new(), BTreeSet::new());
            for examined in 0.. {
                for reader in &mut readers {
                    reader.fill(&self.instance.db).await?;
                }
                readers.retain(|reader| !reader.next.is_empty());
                let newest = readers.iter_mut().max_by_key(|reader| reader.next[0].1.at);
                let Some(reader) =
                    newest.filter(|_| events.len() < size && examined < EXAMINED_MAX)
                else {
                    break;
                };
                if let Some((place, event)) = reader.next.pop_front() {
                    reader.before = place;
                    if wanted(&event) && seen.insert(event.id.clone()) {
                        events.push(self.present_event(event));
                    }
                }
            }
            let token = Vec::from_iter(readers.iter().map(Reader::token)).join("-");
            Ok(v1::ListEventsResponse {
                events,
                next_page_token: Some(token).filter(|token| !token.is_empty()),
            })
        })
        .await
    }

    async fn readers(&self, token: Option<&str>) -> Result<Vec<Reader>, ApiError> {
        let regions = self.instance.regions.membership().regions;
        if let Some(token) = token {
            let readers: Option<Vec<_>> = token.split('-').map(Reader::from_token).collect();
            return readers.filter(|readers| readers.len() <= regions.len()).ok_or_else(bad_token);
        }
        self.instance.wait_for_clerk().await?;
        let mut readers = Vec::new();
        for region in regions.into_keys() {
            let pages = Progress::of(&self.instance.db, region).await?.pages;
            readers.push(Reader { region, before: (pages + 1, 0), next: VecDeque::new() });
        }
        Ok(readers)
    }
}
