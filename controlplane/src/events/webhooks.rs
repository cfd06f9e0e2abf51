//! The calls with which an admin says where events are posted.

use std::sync::Arc;

use atalho_model::{
    Actor, ApiError, Caller, Code, Event, Filter, InField, Policy, Role, Terms, WEBHOOK, Webhook,
    check_owner,
};
use atalho_protocol::v1;
use rand::RngExt;
use url::Url;

use super::courier::Route;
use super::poster::{Poster, secret_text};
use crate::cluster::Cluster;
use crate::instance::Instance;
use crate::service::Service;

/// Each reads the trail by itself.
const WEBHOOKS_MAX: usize = 100;
const URL_BYTES_MAX: usize = 2048;

fn present(webhook: &Webhook, cluster: &Cluster) -> v1::Webhook {
    let Webhook { id, url, filter: Filter { types, owner }, created_at, .. } = webhook.clone();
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

impl Instance {
    pub(super) fn webhook(&self, id: &str) -> Option<Arc<Webhook>> {
        self.webhooks().into_iter().find(|webhook| webhook.id == id)
    }

    pub(super) fn webhooks(&self) -> Vec<Arc<Webhook>> {
        let pick = |policy: &Policy| match &policy.terms {
            Terms::Webhook { webhook, .. } => webhook.clone(),
            _ => None,
        };
        self.policies
            .page(WEBHOOK, (Some(1000), &None), pick)
            .map(|(all, _)| all)
            .unwrap_or_default()
    }
}

impl Service {
    pub(super) fn webhook_routes(&self) -> impl Iterator<Item = Route> {
        let all = self.instance.webhooks().into_iter();
        all.filter(|webhook| webhook.why_disabled(self.instance.cluster.fork_id()).is_none()).map(
            |webhook| {
                let (filter, start) = (webhook.filter.clone(), webhook.start.clone());
                Route {
                    webhook_id: Some(webhook.id.clone()),
                    sink: Arc::new(Poster::new(webhook, self.instance.process.clone())),
                    filter,
                    start,
                }
            },
        )
    }

    pub(crate) async fn create_webhook(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::CreateWebhookRequest,
    ) -> Result<v1::Webhook, ApiError> {
        self.call("create_webhook", caller, Role::Admin, async {
            let is_usable = |url: &Url| {
                matches!(url.scheme(), "http" | "https") && url.as_str().len() <= URL_BYTES_MAX
            };
            let url = Url::parse(&request.url).ok().filter(is_usable);
            let url = url.ok_or_else(|| {
                ApiError::invalid(
                    "url",
                    format_args!("expected an http or https URL of up to {URL_BYTES_MAX} bytes"),
                )
            })?;
            if let Some(owner) = &request.owner {
                check_owner(owner).in_field("owner")?;
            }
            let process = &self.instance.process;
            let filter = Filter::new(&request.types, request.owner)?;
            let actor = caller.actor();
            let (id, key) = process
                .draw(|random| (format!("{:016x}", random.random::<u64>()), random.random()));
            let webhook = Webhook {
                id,
                url: url.into(),
                key,
                filter,
                created_at: process.now(),
                start: self.instance.bookmark_now().await?,
                disabled: None,
                fork: self.instance.cluster.fork_id(),
            };
            let answer = v1::Webhook {
                secret: Some(secret_text(&key)),
                ..present(&webhook, &self.instance.cluster)
            };
            let create = move |service: &Self| match service.instance.webhooks().len() {
                ..WEBHOOKS_MAX => Ok(service.webhook_change(
                    ("webhook.created", &actor),
                    webhook.id.clone(),
                    Some(webhook.into()),
                )),
                _ => Err(Code::QuotaExceeded
                    .because(format_args!("a cluster has at most {WEBHOOKS_MAX} webhooks"))),
            };
            self.amend_policy(create).await.map(|_| answer)
        })
        .await
    }

    pub(crate) async fn list_webhooks(
        &self,
        caller: &Caller,
        _: v1::ListWebhooksRequest,
    ) -> Result<v1::ListWebhooksResponse, ApiError> {
        self.call("list_webhooks", caller, Role::Admin, async {
            self.instance.refresh_policies().await?;
            let mut webhooks = self.instance.webhooks();
            webhooks.sort_by_key(|webhook| webhook.created_at);
            Ok(v1::ListWebhooksResponse {
                webhooks: webhooks
                    .iter()
                    .map(|webhook| present(webhook, &self.instance.cluster))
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
        self.call("remove_webhook", caller, Role::Admin, async {
            let webhook = self.find_webhook(&request.id).await?;
            let change =
                self.webhook_change(("webhook.removed", &caller.actor()), request.id, None);
            self.amend_policy(|_| Ok(change))
                .await
                .map(|_| present(&webhook, &self.instance.cluster))
        })
        .await
    }

    pub(crate) async fn enable_webhook(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::EnableWebhookRequest,
    ) -> Result<v1::Webhook, ApiError> {
        self.call("enable_webhook", caller, Role::Admin, async {
            self.set_disabled(&request.id, caller.actor(), None).await?;
            Ok(present(&*self.find_webhook(&request.id).await?, &self.instance.cluster))
        })
        .await
    }

    /// What it is owed stays owed.
    pub(super) async fn set_disabled(
        self: &Arc<Self>,
        id: &str,
        actor: Actor,
        disabled: Option<String>,
    ) -> Result<(), ApiError> {
        let id = id.to_owned();
        let change = move |this: &Self| {
            let kind = if disabled.is_some() { "webhook.disabled" } else { "webhook.enabled" };
            let before = this.instance.webhook(&id).ok_or_else(no_webhook)?;
            let fork = this.instance.cluster.fork_id();
            let webhook = Webhook { disabled: disabled.clone(), fork, ..Webhook::clone(&before) };
            let (terms, event) = this.webhook_change((kind, &actor), id, Some(webhook.into()));
            Ok((terms, Event { reason: disabled, ..event }))
        };
        self.amend_policy(change).await.map(drop)
    }

    pub(super) async fn find_webhook(&self, id: &str) -> Result<Arc<Webhook>, ApiError> {
        self.instance.refresh_policies().await?;
        self.instance.webhook(id).ok_or_else(no_webhook)
    }

    /// The event names no URL, which may hold a secret.
    fn webhook_change(
        &self,
        (kind, actor): (&str, &Actor),
        id: String,
        webhook: Option<Arc<Webhook>>,
    ) -> (Terms, Event) {
        let event = Event::new(&self.instance.process, kind, actor, id.clone());
        (Terms::Webhook { id, webhook }, event)
    }
}

fn no_webhook() -> ApiError {
    Code::NotFound.because("there is no webhook with that id")
}
