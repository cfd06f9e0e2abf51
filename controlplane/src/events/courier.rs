//! The jobs that send a region's events to each sink, at least once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::v1;
use atalho_store::{Kind, REQUEST_ID, Range, StoreError, Table};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::bookmark::Bookmark;
use super::{Filter, Sink};
use crate::Refusal;
use crate::db::{Numeral, Stored};
use crate::instance::{Instance, Job};
use crate::process::{TICK, every};
use crate::service::Service;
use crate::trail::Event;

pub(super) const POLL: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(5 * 60);
/// A courier writes its row at least this often. One that is silent for long has been unconfigured.
const REPORT_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SinkRow {
    cluster: Numeral,
    /// The region, a space, and the sink.
    sink: String,
    request_id: String,
    written_at: Timestamp,
    /// Every event up to here has arrived.
    bookmark: Bookmark,
    /// The time of the oldest that is being sent.
    waiting_since: Option<Timestamp>,
    failure: Option<String>,
}

impl Stored for SinkRow {
    const TABLE: &'static Table = &Table {
        name: "sinks",
        conditional: true,
        partition: "cluster",
        sort: "sink",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("written_at", Kind::Integer),
            ("bookmark", Kind::Text),
            ("waiting_since", Kind::Integer),
            ("failure", Kind::Text),
        ],
    };
}

/// A sink, what it wants, and where it begins.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) sink: Arc<dyn Sink>,
    pub(super) filter: Filter,
    pub(super) start: Bookmark,
}

struct Courier<'a> {
    service: &'a Service,
    route: &'a Route,
    row: SinkRow,
    stored: SinkRow,
}

impl Service {
    pub(crate) async fn deliver_for_ever(self: Arc<Self>) {
        let mut couriers = BTreeMap::new();
        loop {
            let fixed = |sink: &Arc<dyn Sink>| Route {
                sink: sink.clone(),
                filter: Filter::default(),
                start: Bookmark::default(),
            };
            let routes = self.settings().sinks.iter().map(fixed).chain(self.webhook_routes());
            let routes = routes.filter(|_| self.instance.holds(Job::Steward));
            let mut before = std::mem::take(&mut couriers);
            for (name, route) in routes.map(|route| (route.sink.name(), route)) {
                let start = || {
                    AbortOnDropHandle::new(self.instance.process.spawn(self.clone().serve(route)))
                };
                couriers.insert(name.clone(), before.remove(&name).unwrap_or_else(start));
            }
            for (name, _) in before {
                if self.instance.is_removed(&name) {
                    let Instance { db, regions, .. } = &*self.instance;
                    // One that stays is shown nowhere.
                    drop(
                        db.delete::<SinkRow>(
                            &db.cluster.to_string(),
                            &format!("{} {name}", regions.name),
                        )
                        .await,
                    );
                }
                self.instance.metrics.sink_lag_seconds.remove(&[("sink", name)]);
            }
            sleep(POLL).await;
        }
    }

    async fn serve(self: Arc<Self>, route: Route) {
        every(TICK, "keep a sink's place in the trail", async || {
            Courier::take_up(&self, &route).await?.run().await
        })
        .await;
    }
}

impl<'a> Courier<'a> {
    async fn take_up(service: &'a Service, route: &'a Route) -> Result<Self, StoreError> {
        let Instance { db, regions, .. } = &*service.instance;
        let name = route.sink.name();
        let cluster = db.cluster;
        let sink = format!("{} {name}", regions.name);
        let rows = db.range::<SinkRow>(Range::all(db.cluster)).await?;
        let stored = rows.iter().find(|row| row.sink == sink).cloned().unwrap_or_else(|| SinkRow {
            cluster,
            sink,
            request_id: String::new(),
            written_at: Timestamp::ZERO,
            bookmark: route.start.clone(),
            waiting_since: None,
            failure: None,
        });
        // What a region that is gone has not sent falls to us.
        let mut row = stored.clone();
        for other in
            rows.iter().filter(|row| row.sink.split_once(' ').is_some_and(|(_, sink)| sink == name))
        {
            row.bookmark.catch_up_with(&other.bookmark, &regions.in_our_care());
        }
        Ok(Self { service, route, row, stored })
    }

    /// Ends when another control plane has written the row, or other regions are in our care.
    async fn run(mut self) -> Result<(), StoreError> {
        let instance = &self.service.instance;
        let care = instance.regions.in_our_care();
        while instance.regions.in_our_care() == care {
            let (mut events, after) = instance.read_on(self.row.bookmark.clone(), &care).await?;
            events.retain(|event| self.route.filter.admits(event));
            self.row.waiting_since = events.iter().map(|event| event.at).min();
            if !self.send(events).await? {
                break;
            }
            let has_moved = std::mem::replace(&mut self.row.bookmark, after) != self.row.bookmark;
            if !self.report().await? {
                break;
            } else if !has_moved {
                sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// Tries until all have arrived. False if the job has become another's.
    async fn send(&mut self, mut events: Vec<Event>) -> Result<bool, StoreError> {
        let metrics = &self.service.instance.metrics;
        let name = self.route.sink.name();
        let mut pause = POLL;
        while !events.is_empty() {
            let before = events.len();
            let began = Instant::now();
            // Anew for each try, since a link may have been erased meanwhile.
            let mut left = self.service.cloud_events(events.clone()).await?;
            let outcome = self.route.sink.deliver(&mut left).await;
            let left = BTreeSet::from_iter(left.into_iter().map(|event| event.id));
            events.retain(|event| left.contains(&event.id));
            metrics
                .delivered_events
                .get_or_create(&[("sink", name.clone())])
                .inc_by((before - events.len()) as u64);
            let Err(Refusal { cause, retry_after }) = outcome else { break };
            metrics.delivery_failures.get_or_create(&[("sink", name.clone())]).inc();
            if self.row.failure.replace(cause.clone()).is_none() {
                tracing::warn!("cannot send events to {name}, and will keep trying: {cause}");
            }
            if !self.report().await? {
                return Ok(false);
            }
            pause = if events.len() < before { POLL } else { (pause * 3 / 2).min(RETRY_MAX) };
            let asked = retry_after.unwrap_or_default().min(RETRY_AFTER_MAX);
            sleep(pause.saturating_sub(began.elapsed()).max(asked)).await;
        }
        if self.row.failure.take().is_some() {
            tracing::info!("can send events to {name} again");
        }
        Ok(true)
    }

    /// False if another control plane has written the row.
    async fn report(&mut self) -> Result<bool, StoreError> {
        let Instance { db, metrics, process, .. } = &*self.service.instance;
        let lag = self.row.waiting_since.map_or(0, |since| process.now().since(since).as_secs());
        metrics
            .sink_lag_seconds
            .get_or_create(&[("sink", self.route.sink.name())])
            .set(lag.cast_signed());
        if self.row == self.stored && process.now().since(self.row.written_at) < REPORT_EVERY {
            return Ok(true);
        }
        self.row.request_id = process.request_id();
        self.row.written_at = process.now();
        let expected = std::mem::replace(&mut self.stored, self.row.clone()).request_id;
        db.swap_over(&self.row, &expected).await
    }
}

impl Instance {
    fn is_removed(&self, sink: &str) -> bool {
        sink.strip_prefix("webhook ").is_some_and(|id| self.webhook(id).is_none())
    }

    pub(crate) async fn sink_statuses(&self) -> Result<Vec<v1::SinkStatus>, StoreError> {
        let rows = self.db.range::<SinkRow>(Range::all(self.db.cluster)).await?;
        let now = self.process.now();
        let status = |SinkRow { sink, written_at, waiting_since, failure, .. }| {
            let (region, name) = sink.split_once(' ')?;
            let age = now.since(written_at);
            let lag_seconds = waiting_since.map_or(0.0, |since| now.since(since).as_secs_f64());
            (age < 20 * REPORT_EVERY && !self.is_removed(name)).then(|| v1::SinkStatus {
                name: name.into(),
                region: region.into(),
                lag_seconds,
                failure,
                heard_seconds: age.as_secs_f64(),
            })
        };
        Ok(rows.into_iter().filter_map(status).collect())
    }
}
