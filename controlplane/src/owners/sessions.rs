//! Tokens that stand for a key for a while, and the codes that are traded for one.
//!
//! Both are signed and not stored, so every control plane takes them, and they end with their key.
//! Only those that have been spent have a row: a code that was used, a session that was signed out of.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{ApiError, ApiKey, Caller, Code, Event, Role, SIGNED_OUT, TokenId};
use atalho_protocol::v1;
use atalho_store::{Kind, PURGE_AT, REQUEST_ID, Range, StoreError, Stored, Table};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::instance::Instance;
use crate::service::Service;

/// For the clocks of two control planes.
const CLOCK_ERROR: Duration = Duration::from_secs(24 * 60 * 60);
/// Those that are kept in memory. The store has them all.
const SIGN_OUTS_MAX: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Session,
    SignIn,
}

impl Purpose {
    fn prefix(self) -> &'static str {
        match self {
            Self::Session => "session_",
            Self::SignIn => "once_",
        }
    }

    fn life(self) -> Duration {
        match self {
            Self::Session => Duration::from_secs(7 * 24 * 60 * 60),
            Self::SignIn => Duration::from_secs(60 * 60),
        }
    }

    fn refusal(self) -> ApiError {
        Code::Unauthenticated.because(match self {
            Self::Session => "the session has ended",
            Self::SignIn => "this sign-in link has been used, or is over an hour old; `atalho sign-in` prints another",
        })
    }
}

/// A session's token or a sign-in code, in its parts.
pub(crate) struct SignedToken {
    purpose: Purpose,
    id: TokenId,
    signature: Vec<u8>,
}

impl SignedToken {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let read = |purpose: Purpose| {
            let (key_id, rest) = text.strip_prefix(purpose.prefix())?.split_once('_')?;
            let (ends, signature) = rest.split_once('_')?;
            let id =
                TokenId { ends: Timestamp::from_millis(ends.parse().ok()?), key_id: key_id.into() };
            Some(Self { purpose, id, signature: BASE64.decode(signature).ok()? })
        };
        read(Purpose::Session).or_else(|| read(Purpose::SignIn))
    }

    pub(crate) fn key_id(&self) -> &str {
        &self.id.key_id
    }

    /// Who is calling. A code is taken only by a call that `signs_in`, which spends it.
    pub(crate) async fn admit(
        self,
        key: &ApiKey,
        instance: &Instance,
        signs_in: bool,
    ) -> Result<Caller, ApiError> {
        let Self { purpose, id, signature } = self;
        instance.signature(purpose, &id).verify_slice(&signature).map_err(|_| ApiKey::unknown())?;
        let now = instance.process.now();
        // One that was signed by a clock far ahead would last for as much longer.
        if id.ends <= now || id.ends > now + purpose.life() + CLOCK_ERROR {
            return Err(purpose.refusal());
        }
        let caller = key.caller()?;
        let is_good = async {
            Ok::<_, StoreError>(match purpose {
                Purpose::Session => {
                    !instance.policies.sign_outs.has(&id) && !instance.is_spent(&id).await?
                }
                Purpose::SignIn => {
                    signs_in && !instance.is_spent(&id).await? && instance.spend(&id).await?
                }
            })
        };
        if !instance.db.unless_away(is_good).await?? {
            return Err(purpose.refusal());
        }
        Ok(Caller { session: (purpose == Purpose::Session).then_some(id), ..caller })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SpentToken {
    token_id: String,
    region: String,
    request_id: String,
    purge_at: u64,
}

impl Stored for SpentToken {
    const TABLE: &'static Table = &Table {
        name: "spent_tokens",
        conditional: true,
        partition: "token_id",
        sort: "region",
        fields: &[(REQUEST_ID, Kind::Text), (PURGE_AT, Kind::Integer)],
    };
}

/// The sign-outs that the log has brought. Other regions get them sooner than their rows.
#[derive(Default)]
pub(crate) struct SignOuts(Mutex<BTreeSet<TokenId>>);

impl SignOuts {
    pub(crate) fn note<'a>(&self, events: impl Iterator<Item = &'a Event>) {
        for id in events.filter_map(Event::ended_session) {
            let mut all = self.0.lock();
            all.insert(id);
            if all.len() > SIGN_OUTS_MAX {
                all.pop_first();
            }
        }
    }

    pub(crate) fn has(&self, id: &TokenId) -> bool {
        self.0.lock().contains(id)
    }
}

impl Instance {
    fn signature(&self, purpose: Purpose, id: &TokenId) -> Hmac<Sha256> {
        let secret = self.cluster.session_key.map(u64::to_le_bytes);
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_flattened())
            .expect("HMAC takes a key of any length");
        let once = if purpose == Purpose::SignIn { " once" } else { "" };
        mac.chain_update(format!("{} {}{once}", id.key_id, id.ends.millis()))
    }

    async fn is_spent(&self, id: &TokenId) -> Result<bool, StoreError> {
        Ok(!self.db.store.range(SpentToken::TABLE, Range::all(id.text())).await?.is_empty())
    }

    /// False if our region had already.
    async fn spend(&self, id: &TokenId) -> Result<bool, StoreError> {
        let row = SpentToken {
            token_id: id.text(),
            region: self.regions.name.clone(),
            request_id: self.process.request_id(),
            purge_at: (id.ends + CLOCK_ERROR).seconds_rounded_up(),
        };
        self.db.swap(&row, None).await
    }

    /// Stores another region's sign-outs, since its own rows may be slow to come.
    pub(crate) async fn keep_sign_outs(&self, events: &[Event]) -> Result<(), StoreError> {
        for id in Vec::from_iter(events.iter().filter_map(Event::ended_session)) {
            self.spend(&id).await?;
        }
        Ok(())
    }
}

impl Service {
    fn sign(&self, purpose: Purpose, key_id: &str) -> (String, Timestamp) {
        // No two have the same end, so that each can be spent by itself.
        let now = {
            let (last, now) = (&mut *self.last_token.lock(), self.instance.process.now());
            let is_recent = *last >= now && last.since(now) < Duration::from_secs(1);
            *last = if is_recent { *last + Duration::from_millis(1) } else { now };
            *last
        };
        let id = TokenId { ends: now + purpose.life(), key_id: key_id.into() };
        let signature =
            BASE64.encode(self.instance.signature(purpose, &id).finalize().into_bytes());
        (format!("{}{key_id}_{}_{signature}", purpose.prefix(), id.ends.millis()), id.ends)
    }

    /// None unless `key` is good.
    pub(crate) fn sign_in_code_for(&self, key: &str) -> Option<String> {
        let id = ApiKey::id_of(key)?;
        self.instance.api_key(id)?.admit(key).ok()?;
        Some(self.sign(Purpose::SignIn, id).0)
    }

    pub(crate) async fn create_sign_in_code(
        &self,
        caller: &Caller,
        request: v1::CreateSignInCodeRequest,
    ) -> Result<v1::SignInCode, ApiError> {
        self.call("create_sign_in_code", caller, Role::Viewer, async {
            let (instance, own) = (&self.instance, key_of(caller)?);
            let key_id = request.key_id.as_deref().unwrap_or(own);
            if key_id != own {
                caller.must_be(Role::Admin)?;
                instance.refresh_policies().await?;
                let key = instance
                    .api_key(key_id)
                    .ok_or_else(|| Code::NotFound.because("there is no key with that id"))?;
                let holder =
                    key.caller().and_then(|holder| holder.must_be(Role::Viewer).map(|()| holder));
                let owner = holder.map_err(|refusal| ApiError::invalid("key_id", refusal))?.owner;
                let event = Event::new(
                    &instance.process,
                    "session.granted",
                    &caller.actor(),
                    key_id.into(),
                );
                instance.record(vec![Event { owner: Some(owner), ..event }]).await?;
            }
            let (code, ends) = self.sign(Purpose::SignIn, key_id);
            Ok(v1::SignInCode { code, expires_at: ends.to_string() })
        })
        .await
    }

    pub(crate) async fn create_session(
        &self,
        caller: &Caller,
        _: v1::CreateSessionRequest,
    ) -> Result<v1::Session, ApiError> {
        self.call("create_session", caller, Role::Viewer, async {
            let key_id = key_of(caller)?;
            let (token, ends) = self.sign(Purpose::Session, key_id);
            Ok(v1::Session {
                token,
                expires_at: ends.to_string(),
                owner: caller.owner.clone(),
                role: caller.role.name().into(),
                key_id: key_id.into(),
            })
        })
        .await
    }

    pub(crate) async fn end_session(
        self: &Arc<Self>,
        caller: &Caller,
        _: v1::EndSessionRequest,
    ) -> Result<v1::EndSessionResponse, ApiError> {
        self.call("end_session", caller, Role::Viewer, async {
            let id = caller.session.clone().ok_or_else(|| {
                Code::InvalidInput.because("the call came with a key, and not a session's token; `atalho key revoke` ends a key")
            })?;
            let event = Event::new(&self.instance.process, SIGNED_OUT, &caller.actor(), id.text());
            let event = Event { owner: Some(caller.owner.clone()), ..event };
            self.write(0, async move |service| {
                let instance = &service.instance;
                instance.spend(&id).await?;
                instance.policies.sign_outs.note([&event].into_iter());
                instance.record(vec![event]).await?;
                Ok(v1::EndSessionResponse {})
            })
            .await
        })
        .await
    }
}

/// The id of the key that `caller` has sent itself.
fn key_of(caller: &Caller) -> Result<&str, ApiError> {
    let key_id = caller.key_id.as_deref().filter(|_| caller.session.is_none());
    key_id.ok_or_else(|| Code::Forbidden.because("a session cannot begin another: send the key"))
}
