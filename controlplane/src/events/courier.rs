//! The jobs that send a region's events to each sink, at least once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{Actor, Bookmark, Event, Filter};
use atalho_outbound::{Sink, Undelivered};
use atalho_protocol::v1;
use atalho_store::{Kind, Numeral, REQUEST_ID, Range, StoreError, Stored, TICK, Table};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::failed::Tries;
use crate::instance::{Instance, Job};
use crate::service::Service;

pub(super) const POLL: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(5 * 60);
/// A courier writes its row at least this often. One that is silent for long has been unconfigured.
const REPORT_EVERY: Duration = Duration::from_secs(30);
/// While some events fail, later ones are read and tried beside them, up to this many.
const IN_HAND_MAX: usize = 1000;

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

    /// Every event that is kept is then sent again.
    fn stand_ins() -> serde_json::Value {
        serde_json::json!({"bookmark": Bookmark::START})
    }
}

/// A sink, what it wants, and where it begins.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) sink: Arc<dyn Sink>,
    pub(super) filter: Filter,
    pub(super) start: Bookmark,
    pub(super) webhook_id: Option<String>,
}

struct Courier<'a> {
    service: &'a Arc<Service>,
    route: &'a Route,
    row: SinkRow,
    stored: SinkRow,
    /// The events after the row's bookmark that have been read, and have not arrived.
    in_hand: Vec<Event>,
    tries: BTreeMap<String, Tries>,
}

impl Service {
    pub(crate) async fn deliver_for_ever(self: Arc<Self>) {
        let mut couriers = BTreeMap::new();
        loop {
            let fixed = |sink: &Arc<dyn Sink>| Route {
                sink: sink.clone(),
                filter: Filter::default(),
                start: Bookmark::default(),
                webhook_id: None,
            };
            let routes = self.settings().sinks.iter().map(fixed).chain(self.webhook_routes());
            let routes = routes.filter(|_| self.instance.holds(Job::Steward));
            let mut before = std::mem::take(&mut couriers);
            for (name, route) in routes.map(|route| (route.sink.name(), route)) {
                let start = || {
                    AbortOnDropHandle::new(self.instance.process.spawn(self.clone().serve(route)))
                };
                // An alert on its increase needs the zero before the first.
                drop(self.instance.metrics.failed_events.get_or_create(&[("sink", name.clone())]));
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
        self.instance
            .process
            .workers
            .every(TICK, "keep a sink's place in the trail", async || {
                Courier::take_up(&self, &route).await?.run().await
            })
            .await;
    }
}

impl<'a> Courier<'a> {
    async fn take_up(service: &'a Arc<Service>, route: &'a Route) -> Result<Self, StoreError> {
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
        Ok(Self { service, route, row, stored, in_hand: Vec::new(), tries: BTreeMap::new() })
    }

    /// Ends when another control plane has written the row, or other regions are in our care.
    async fn run(mut self) -> Result<(), StoreError> {
        let instance = &self.service.instance;
        if self.route.webhook_id.is_none() && instance.belongs_to_the_original(&self.stored) {
            return std::future::pending().await;
        }
        let care = instance.regions.in_our_care();
        let (mut read, mut pause) = (self.row.bookmark.clone(), POLL);
        while instance.regions.in_our_care() == care {
            let began = Instant::now();
            let mut has_moved = false;
            if self.in_hand.len() < IN_HAND_MAX {
                let (events, after) = instance.read_on(read.clone(), &care).await?;
                has_moved = std::mem::replace(&mut read, after) != read;
                self.in_hand
                    .extend(events.into_iter().filter(|event| self.route.filter.admits(event)));
            }
            self.row.waiting_since = self.in_hand.iter().map(|event| event.at).min();
            let before = self.in_hand.len();
            let asked = self.send().await?;
            if self.in_hand.is_empty() {
                self.row.bookmark = read.clone();
            }
            if !self.report().await? {
                break;
            }
            pause = if self.in_hand.len() < before.max(1) {
                POLL
            } else {
                (pause * 3 / 2).min(RETRY_MAX)
            };
            if !self.in_hand.is_empty() {
                sleep(pause.saturating_sub(began.elapsed()).max(asked.min(RETRY_AFTER_MAX))).await;
            } else if !has_moved {
                sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// Offers the sink the events in hand, once. Returns how long it has asked us to wait.
    async fn send(&mut self) -> Result<Duration, StoreError> {
        let (metrics, name) = (&self.service.instance.metrics, self.route.sink.name());
        let mut undelivered = Vec::new();
        if !self.in_hand.is_empty() {
            // The links that have failed go last, so that the others get their turn.
            let failing = self.in_hand.iter().filter(|event| self.tries.contains_key(&event.id));
            let failing = BTreeSet::from_iter(failing.map(|event| event.subject.clone()));
            self.in_hand.sort_by_key(|event| failing.contains(&event.subject));
            // Anew for each try, since a link may have been erased meanwhile.
            let mut left = self.service.cloud_events(self.in_hand.clone()).await?;
            undelivered = self.route.sink.deliver(&mut left).await.err().unwrap_or_default();
            let left = BTreeSet::from_iter(
                left.into_iter().map(|event| event.id).filter(|_| !undelivered.is_empty()),
            );
            let arrived = self.in_hand.extract_if(.., |event| !left.contains(&event.id)).count();
            metrics
                .delivered_events
                .get_or_create(&[("sink", name.clone())])
                .inc_by(arrived as u64);
            self.tries.retain(|id, _| left.contains(id));
            self.tries.values_mut().for_each(|tries| tries.is_singled_out |= arrived > 0);
        }
        let Some(cause) = undelivered.first().map(|first| first.refusal.cause.clone()) else {
            if self.row.failure.take().is_some() {
                tracing::info!("can send events to {name} again");
            }
            return Ok(Duration::ZERO);
        };
        metrics.delivery_failures.get_or_create(&[("sink", name.clone())]).inc();
        if self.row.failure.replace(cause.clone()).is_none() {
            tracing::warn!("cannot send events to {name}: {cause}");
        }
        let asked = undelivered.iter().filter_map(|one| one.refusal.retry_after).max();
        for one in undelivered {
            self.count_failure(one).await?;
        }
        Ok(asked.unwrap_or_default())
    }

    /// Disables a webhook that says it is gone, and sets aside an event that it will not take.
    async fn count_failure(
        &mut self,
        Undelivered { event_id, refusal }: Undelivered,
    ) -> Result<(), StoreError> {
        let (instance, name) = (&self.service.instance, self.route.sink.name());
        let (Some(webhook_id), Some(event_id)) = (&self.route.webhook_id, event_id) else {
            return Ok(());
        };
        if refusal.status == Some(410) {
            tracing::warn!("{name} answered 410, and is disabled");
            let disabled = self
                .service
                .set_disabled(webhook_id, Actor::internal("events"), Some(refusal.cause))
                .await;
            disabled.map_err(|error| StoreError::Unavailable(error.to_string()))?;
            // Whoever starts couriers ends this one, unless the webhook is enabled again first.
            sleep(4 * POLL).await;
            return Ok(());
        }
        let Some(index) = self.in_hand.iter().position(|event| event.id == event_id) else {
            return Ok(());
        };
        let tries = self.tries.entry(event_id).or_default();
        tries.count += 1;
        if tries.are_over(&refusal, instance.process.earliest_now().since(self.in_hand[index].at)) {
            tracing::warn!(
                "event {} is set aside, since {name} will not take it: {}",
                self.in_hand[index].id,
                refusal.cause
            );
            instance
                .set_aside(webhook_id, self.in_hand[index].clone(), refusal.cause, tries.count)
                .await?;
            instance.metrics.failed_events.get_or_create(&[("sink", name)]).inc();
            self.in_hand.remove(index);
        }
        Ok(())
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

    /// Whether the sink of this row was in use before this cluster was copied from another.
    fn belongs_to_the_original(&self, row: &SinkRow) -> bool {
        self.cluster.fork.is_some_and(|fork| !row.request_id.is_empty() && row.written_at < fork.at)
    }

    pub(crate) async fn sink_statuses(&self) -> Result<Vec<v1::SinkStatus>, StoreError> {
        let now = self.process.now();
        let mut statuses = Vec::new();
        for row in self.db.range::<SinkRow>(Range::all(self.db.cluster)).await? {
            let Some((region, name)) =
                row.sink.split_once(' ').filter(|(_, name)| !self.is_removed(name))
            else {
                continue;
            };
            let webhook = name.strip_prefix("webhook ").and_then(|id| self.webhook(id));
            let is_configured = || self.settings.sinks.iter().any(|sink| sink.name() == name);
            let stopped = match &webhook {
                Some(webhook) => webhook.why_disabled(self.cluster.fork_id()),
                None => (is_configured() && self.belongs_to_the_original(&row))
                    .then(|| "this cluster is a copy of the one that sends there".into()),
            };
            let age = now.since(row.written_at);
            if age >= 20 * REPORT_EVERY && stopped.is_none() {
                continue;
            }
            statuses.push(v1::SinkStatus {
                name: name.into(),
                region: region.into(),
                lag_seconds: row.waiting_since.map_or(0.0, |since| now.since(since).as_secs_f64()),
                failure: stopped
                    .map(|cause| format!("it is disabled, since {cause}"))
                    .or(row.failure),
                heard_seconds: age.as_secs_f64(),
                has_failed_events: match webhook {
                    Some(webhook) => !self.failed_events(&webhook.id, None, 1).await?.0.is_empty(),
                    None => false,
                },
            });
        }
        Ok(statuses)
    }
}
