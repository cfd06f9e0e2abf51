//! Creating links.

use std::collections::HashSet;
use std::sync::Arc;

use atalho_link::{Behaviour, Key, Link, Slug, Version};
use atalho_protocol::v1;
use futures_util::future::join_all;

use super::idempotency::{Idempotency, Plan};
use super::{Links, input};

use crate::error::{ApiError, Code, InField};
use crate::instance::Instance;
use crate::keys::Caller;

use crate::record::Record;

const BATCH_LINKS_MAX: usize = 1000;
/// With 60 billion tokens taken, this many collisions in a row have one chance in 10^28.
const ATTEMPTS_MAX: usize = 16;

impl Links {
    pub(crate) async fn create(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::CreateLinkRequest,
    ) -> Result<v1::Link, ApiError> {
        self.call("create", caller, async {
            let (new, owner) = (request.link.unwrap_or_default(), caller.owner.clone());
            let once = Idempotency::new(&owner, request.idempotency_key.as_deref(), &new)?;
            self.write(1, async move |links| links.create_one(&owner, &new, once).await).await
        })
        .await
    }

    /// An adapter that could not decode a link passes its error on, to take the link's place.
    pub(crate) async fn create_batch(
        self: &Arc<Self>,
        caller: &Caller,
        batch: impl ExactSizeIterator<Item = Result<v1::NewLink, ApiError>>,
        idempotency_key: Option<String>,
    ) -> Result<v1::BatchCreateLinksResponse, ApiError> {
        self.call("create_batch", caller, async {
            if !(1..=BATCH_LINKS_MAX).contains(&batch.len()) {
                let cause =
                    format!("it has {} links, and must have 1 to {BATCH_LINKS_MAX}", batch.len());
                return Err(ApiError::invalid("links", cause));
            }
            let (batch, owner) = (Vec::from_iter(batch), caller.owner.clone());
            let body = Vec::from_iter(batch.iter().map(|link| link.as_ref().ok()));
            let once = Idempotency::new(&owner, idempotency_key.as_deref(), &body)?;
            self.write(batch.len(), async move |links| links.create_all(&owner, &batch, once).await)
                .await
        })
        .await
    }

    async fn create_all(
        &self,
        owner: &str,
        batch: &[Result<v1::NewLink, ApiError>],
        once: Option<Idempotency>,
    ) -> Result<v1::BatchCreateLinksResponse, ApiError> {
        if let Some(once) = &once {
            once.claim_for_batch(&self.instance.db, &self.instance.regions.name).await?;
        }
        let create = async |index: usize| {
            let once = once.as_ref().map(|once| once.for_item(index));
            let created = async {
                self.create_one(owner, batch[index].as_ref().map_err(Clone::clone)?, once).await
            };
            let result = match created.await {
                Ok(link) => v1::BatchResult { link: Some(link), error: None },
                Err(error) => v1::BatchResult { link: None, error: Some(error.into()) },
            };
            (index, result)
        };
        // All at once, so that they share commits. But of two with one slug, the first goes first.
        let mut slugs = HashSet::new();
        let slug = |index: usize| batch[index].as_ref().ok()?.slug.as_ref()?.parse::<Slug>().ok();
        let (first, repeats): (Vec<_>, Vec<_>) =
            (0..batch.len()).partition(|&index| slug(index).is_none_or(|slug| slugs.insert(slug)));
        let mut results = join_all(first.into_iter().map(&create)).await;
        for index in repeats {
            results.push(create(index).await);
        }
        results.sort_by_key(|&(index, _)| index);
        Ok(v1::BatchCreateLinksResponse {
            results: results.into_iter().map(|(_, result)| result).collect(),
        })
    }

    async fn create_one(
        &self,
        owner: &str,
        new: &v1::NewLink,
        once: Option<Idempotency>,
    ) -> Result<v1::Link, ApiError> {
        self.check_domain_field(new.domain.as_deref())?;
        let chosen = new.slug.as_deref().map(str::parse::<Slug>).transpose().in_field("slug")?;
        let Instance { db, regions, process, metrics, index, .. } = &*self.instance;
        let draw = || chosen.clone().map_or_else(|| self.draw(regions.ours().slots), Key::from);
        let (id, created_at) = (index.link_id(), process.now());
        let mut plan = Plan { id, key: draw(), created_at, generation: None, recorded_as: None };

        for _ in 0..ATTEMPTS_MAX {
            if let Some(once) = &once {
                once.recall(db, &regions.name, &mut plan).await?;
            }
            let mut record = self.new_record(owner, new, &plan)?;
            let ticket = self.ticket()?;
            let held = self.instance.held(&plan.key).await?;
            match &held.record {
                Some(ours) if ours.id == plan.id => {
                    self.instance.vouch_for(ours).await?;
                    return Ok(self.present(ours.clone()));
                }
                // Our link has lived and died, and its key has moved on. It must not come back.
                Some(later)
                    if plan.generation.is_some_and(|ours| ours < later.link.version.generation) =>
                {
                    record.link.behaviour.deleted = true;
                    return Ok(self.present(record));
                }
                Some(_) if chosen.is_none() => {
                    metrics.token_collisions.inc();
                    (plan.key, plan.generation) = (draw(), None);
                    continue;
                }
                Some(old) if self.may_take_over(old, owner, ticket.now) => {
                    record.link.version =
                        old.link.version.next_generation(plan.created_at, regions.here);
                }
                // The taker may be a twin of this request, which has recorded its plan by now.
                Some(_) => match &once {
                    Some(once) if once.recall(db, &regions.name, &mut plan).await? => continue,
                    _ => return Err(taken(&plan.key)),
                },
                None => {}
            }
            let _no_loop =
                if chosen.is_some() { self.refuse_loop(&record.link).await? } else { None };
            let generation = record.link.version.generation;
            if let Some(once) = &once
                && !once.record(db, &regions.name, &mut plan, generation).await?
            {
                continue;
            }
            let holder = self.claim(&ticket, record, held, chosen.is_none()).await?;
            if let Some(ours) = holder.filter(|holder| holder.id == plan.id) {
                return Ok(self.present(ours));
            }
        }
        metrics.overflow("create_attempts");
        Err(Code::Unavailable.because("every attempt to claim a key met another writer"))
    }

    fn new_record(&self, owner: &str, new: &v1::NewLink, plan: &Plan) -> Result<Record, ApiError> {
        let (now, schemes) = (plan.created_at, &self.settings().schemes);
        let link = Link {
            key: plan.key.clone(),
            version: Version::first(now, self.instance.regions.here),
            target: input::target(&new.url, schemes)?,
            behaviour: Behaviour {
                expires_at: self.settings().default_ttl.expiry_from(now),
                ..Behaviour::default()
            },
        };
        let mut record = Record {
            link,
            id: plan.id.clone(),
            owner: owner.into(),
            title: None,
            tags: Vec::new(),
            metadata: None,
            created_at: now,
            region: self.instance.regions.name.clone(),
            request_id: self.instance.process.request_id(),
        };
        input::apply(&input::changes_of(new), &mut record, schemes, now).map(|()| record)
    }
}

fn taken(key: &Key) -> ApiError {
    Code::SlugTaken.because(format_args!("the slug {:?} is taken", key.slug.as_str()))
}
