//! The calls with which an admin says where events are posted.

mod failed;

use std::sync::Arc;

use atalho_model::{
    Actor, ApiError, Caller, Code, Event, EventFilter, EventKind, InField, PolicyKind, Role,
    Webhook, check_owner,
};
use atalho_protocol::v1;
use atalho_replication::Cluster;
use atalho_store::{Db, Process};
use rand::RngExt;
use url::Url;

use super::reader::EventReader;
use crate::delivery::{FailedEvents, secret_text};
use crate::handles::Handles;
use crate::repo::policies::{PolicyCache, PolicyRepo};
use crate::services::shared::{Calls, PolicyUpdates, Shared};

/// Each reads the trail by itself.
const WEBHOOKS_MAX: usize = 100;
const URL_BYTES_MAX: usize = 2048;

pub(crate) struct Webhooks {
    db: Db,
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    policies: Arc<PolicyCache>,
    policy_repo: Arc<PolicyRepo>,
    failed_events: Arc<FailedEvents>,
    calls: Arc<Calls>,
    policy_updates: Arc<PolicyUpdates>,
    event_reader: Arc<EventReader>,
}

impl Webhooks {
    pub(crate) fn new(
        handles: &Handles,
        shared: &Shared,
        event_reader: &Arc<EventReader>,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            cluster: handles.replication.cluster.clone(),
            policies: handles.policies.clone(),
            policy_repo: handles.policy_repo.clone(),
            failed_events: handles.failed_events.clone(),
            calls: shared.calls.clone(),
            policy_updates: shared.policy_updates.clone(),
            event_reader: event_reader.clone(),
        })
    }

    pub(crate) async fn create_webhook(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::CreateWebhookRequest,
    ) -> Result<v1::Webhook, ApiError> {
        self.calls
            .run("create_webhook", caller, Role::Admin, async {
                let is_usable = |url: &Url| {
                    matches!(url.scheme(), "http" | "https") && url.as_str().len() <= URL_BYTES_MAX
                };
                let url = Url::parse(&request.url).ok().filter(is_usable);
                let url = url.ok_or_else(|| {
                    ApiError::invalid(
                        "url",
                        format_args!(
                            "expected an http or https URL of up to {URL_BYTES_MAX} bytes"
                        ),
                    )
                })?;
                if let Some(owner) = &request.owner {
                    check_owner(owner).in_field("owner")?;
                }
                let process = &self.process;
                let filter = EventFilter::new(&request.types, request.owner)?;
                let actor = caller.actor();
                let (id, key) = process
                    .draw(|random| (format!("{:016x}", random.random::<u64>()), random.random()));
                let webhook = Webhook {
                    id,
                    url: url.into(),
                    key,
                    filter,
                    created_at: process.now(),
                    start: self.event_reader.cursor_now().await?,
                    disabled: None,
                    fork: self.cluster.fork_id(),
                };
                let answer = v1::Webhook {
                    secret: Some(secret_text(&key)),
                    ..present(&webhook, &self.cluster)
                };
                let create = move |service: &Self| match service.policies.webhooks().len() {
                    ..WEBHOOKS_MAX => Ok(service.webhook_change(
                        (EventKind::WebhookCreated, &actor),
                        webhook.id.clone(),
                        Some(webhook.into()),
                    )),
                    _ => Err(Code::QuotaExceeded
                        .because(format_args!("a cluster has at most {WEBHOOKS_MAX} webhooks"))),
                };
                self.policy_updates.apply(self, create).await.map(|_| answer)
            })
            .await
    }

    pub(crate) async fn list_webhooks(
        &self,
        caller: &Caller,
        _: v1::ListWebhooksRequest,
    ) -> Result<v1::ListWebhooksResponse, ApiError> {
        self.calls
            .run("list_webhooks", caller, Role::Admin, async {
                self.policy_repo.refresh().await?;
                let mut webhooks = self.policies.webhooks();
                webhooks.sort_by_key(|webhook| webhook.created_at);
                Ok(v1::ListWebhooksResponse {
                    webhooks: webhooks
                        .iter()
                        .map(|webhook| present(webhook, &self.cluster))
                        .collect(),
                })
            })
            .await
    }

    pub(crate) async fn remove_webhook(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::RemoveWebhookRequest,
    ) -> Result<v1::Webhook, ApiError> {
        self.calls
            .run("remove_webhook", caller, Role::Admin, async {
                let webhook = self.find_webhook(&request.id).await?;
                let change = self.webhook_change(
                    (EventKind::WebhookRemoved, &caller.actor()),
                    request.id,
                    None,
                );
                self.policy_updates
                    .apply(self, |_| Ok(change))
                    .await
                    .map(|_| present(&webhook, &self.cluster))
            })
            .await
    }

    pub(crate) async fn enable_webhook(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::EnableWebhookRequest,
    ) -> Result<v1::Webhook, ApiError> {
        self.calls
            .run("enable_webhook", caller, Role::Admin, async {
                self.set_disabled(&request.id, caller.actor(), None).await?;
                Ok(present(&*self.find_webhook(&request.id).await?, &self.cluster))
            })
            .await
    }

    /// Its cursor stays, so the events that it has not had are still delivered later.
    pub(crate) async fn set_disabled(
        self: &Arc<Self>,
        id: &str,
        actor: Actor,
        disabled: Option<String>,
    ) -> Result<(), ApiError> {
        let id = id.to_owned();
        let change = move |this: &Self| {
            let kind = if disabled.is_some() {
                EventKind::WebhookDisabled
            } else {
                EventKind::WebhookEnabled
            };
            let before = this.policies.webhook(&id).ok_or_else(no_webhook)?;
            let fork = this.cluster.fork_id();
            let webhook = Webhook { disabled: disabled.clone(), fork, ..Webhook::clone(&before) };
            let (policy, event) = this.webhook_change((kind, &actor), id, Some(webhook.into()));
            Ok((policy, Event { reason: disabled, ..event }))
        };
        self.policy_updates.apply(self, change).await.map(drop)
    }

    pub(super) async fn find_webhook(&self, id: &str) -> Result<Arc<Webhook>, ApiError> {
        self.policy_repo.refresh().await?;
        self.policies.webhook(id).ok_or_else(no_webhook)
    }

    /// The event names no URL, which may hold a secret.
    fn webhook_change(
        &self,
        (kind, actor): (EventKind, &Actor),
        id: String,
        webhook: Option<Arc<Webhook>>,
    ) -> (PolicyKind, Event) {
        let event = Event::new(&self.process, kind, actor, id.clone());
        (PolicyKind::Webhook { id, webhook }, event)
    }
}

fn present(webhook: &Webhook, cluster: &Cluster) -> v1::Webhook {
    let Webhook { id, url, filter: EventFilter { types, owner }, created_at, .. } = webhook.clone();
    v1::Webhook {
        id,
        url,
        types,
        owner,
        secret: None,
        created_at: created_at.to_string(),
        disabled: webhook.why_disabled(cluster.fork_id()),
    }
}

fn no_webhook() -> ApiError {
    Code::NotFound.because("there is no webhook with that id")
}
