//! Callers of the API. They fight over a few slugs, so that regions meet on them.

use std::sync::Arc;

use atalho_model::{ApiError, Caller, Code, Role};
use atalho_protocol::v1;

use super::planes::Plane;
use super::rules::HOSTS;
use super::world::{NAMES, World};
use crate::services::Services;

const KINDS: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum Call {
    Create {
        slug: Option<String>,
        url: String,
        ttl: Option<String>,
        idempotency_key: Option<String>,
    },
    Edit {
        slug: String,
        url: Option<String>,
        ttl: Option<String>,
    },
    Delete(String),
    Restore(String),
    Block(String),
    Unblock(String),
    Erase(String),
}

impl Call {
    pub(super) async fn make(
        self,
        services: Arc<Services>,
        caller: Caller,
    ) -> Result<v1::Link, ApiError> {
        let named = |slug| v1::LinkRequest { slug, ..Default::default() };
        match self {
            Self::Create { slug, url, ttl, idempotency_key } => {
                let link = Some(v1::NewLink { url, slug, ttl, ..Default::default() });
                services
                    .link_creator
                    .create(&caller, v1::CreateLinkRequest { link, idempotency_key })
                    .await
            }
            Self::Edit { slug, url, ttl } => {
                let changes = Some(v1::LinkChanges { url, ttl, ..Default::default() });
                services
                    .link_updater
                    .update(&caller, v1::UpdateLinkRequest { link: Some(named(slug)), changes })
                    .await
            }
            Self::Delete(slug) => services.link_updater.delete(&caller, named(slug)).await,
            Self::Restore(slug) => services.link_updater.restore(&caller, named(slug)).await,
            Self::Block(slug) => services.link_updater.block(&caller, named(slug)).await,
            Self::Unblock(slug) => services.link_updater.unblock(&caller, named(slug)).await,
            Self::Erase(slug) => services.link_updater.erase(&caller, named(slug)).await,
        }
    }
}

impl World {
    /// Makes one call, in one region or in all at about the same time.
    pub(super) fn call_somewhere(self: &Arc<Self>) {
        // New slugs keep coming, so that first claims meet every phase of a hand-over.
        let newest = usize::try_from(self.began.elapsed().as_secs()).unwrap();
        let chosen =
            format!("s{}", if self.chance(0.5) { newest } else { self.pick(0..newest / 2 + 1) });
        let known = self.one_of(&Vec::from_iter(self.state.lock().ledger.told.iter().cloned()));
        let slug = known.filter(|_| self.chance(0.75)).unwrap_or(chosen.clone());
        let regions =
            if self.chance(0.3) { 0..NAMES.len() } else { self.pick(0..NAMES.len())..NAMES.len() };
        let (kind, count) = (self.pick(0..KINDS), if self.chance(0.35) { NAMES.len() } else { 1 });
        for region in regions.take(count) {
            let host =
                if self.chance(0.15) { HOSTS[self.pick(0..HOSTS.len())] } else { "example.com" };
            let url = format!("https://www.{host}/{}", self.pick(0..1 << 30));
            let idempotency_key = self.chance(0.4).then(|| url.clone());
            let life = ["1s", "2s", "4s", "never"][self.pick(0..4)].to_owned();
            let (ttl, slug) = (self.chance(0.4).then(|| life.clone()), slug.clone());
            let call = match if self.chance(0.7) { kind } else { self.pick(0..KINDS) } {
                0..5 => Call::Create { slug: None, url, ttl, idempotency_key },
                5..15 => Call::Create { slug: Some(chosen.clone()), url, ttl, idempotency_key },
                15..18 => Call::Edit { slug, url: Some(url), ttl: None },
                18..22 => Call::Edit { slug, url: None, ttl: Some(life) },
                22..26 => Call::Delete(slug),
                26..29 => Call::Restore(slug),
                29 => Call::Block(slug),
                30 => Call::Unblock(slug),
                _ => Call::Erase(slug),
            };
            let caller = Caller::internal(["ann", "bo"][self.pick(0..2)], Role::Admin);
            let repeats = matches!(call, Call::Create { idempotency_key: Some(_), .. });
            for again in 0..if repeats { self.pick(1..4) } else { 1 } {
                let (world, call, caller) = (self.clone(), call.clone(), caller.clone());
                tokio::spawn(async move {
                    world.wait(0..if again == 0 { 20 } else { 2500 }).await;
                    let calm = world.state.lock().calm;
                    if let Some(plane) = world.one_of(&world.planes_in(region)).filter(|_| !calm) {
                        world.call(&plane, call, caller).await;
                    }
                });
            }
        }
    }

    async fn call(self: &Arc<Self>, plane: &Arc<Plane>, call: Call, caller: Caller) {
        let (machine, was_open) = (&plane.machine, plane.is_open());
        let answer =
            machine.process.spawn(call.clone().make(plane.core.services.clone(), caller)).await;
        let Some(answer) = answer.ok().flatten() else { return };
        self.say(format_args!(
            "{}: {call:?}: {:?}",
            NAMES[machine.region],
            answer.as_ref().map(|link| &link.etag)
        ));
        match answer {
            Ok(link) => self.acknowledged(plane, &call, &link),
            Err(error) if error.code == Code::Unavailable => {
                self.count("refused with 503", 1);
                // A repeat may be tied to a token whose slot has moved since.
                let may_need_a_home = matches!(&call, Call::Create { slug, idempotency_key, .. } if slug.is_some() || idempotency_key.is_some());
                if !self.config.local_faults && was_open && plane.is_open() && !may_need_a_home {
                    self.broken(format!("a partition stopped {call:?}: {error:?}"));
                }
            }
            Err(_) => self.count("refused by a rule", 1),
        }
    }
}
