//! Tokens that stand for a key for a while. They are signed and not stored, so every control plane
//! takes them, and they end with their key.

use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::v1;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use sha2::Sha256;

use super::{ApiKey, Caller, Role, sha256};
use crate::error::{ApiError, Code};
use crate::instance::Instance;
use crate::service::Service;

const PREFIX: &str = "session_";
const LASTS: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const CODE_PREFIX: &str = "once_";
const CODE_LASTS: Duration = Duration::from_secs(60 * 60);

/// A session's token, in its parts.
pub(crate) struct Session<'a> {
    pub(crate) key_id: &'a str,
    ends: Timestamp,
    signature: Vec<u8>,
}

impl<'a> Session<'a> {
    pub(crate) fn read(text: &'a str) -> Option<Self> {
        let (key_id, rest) = text.strip_prefix(PREFIX)?.split_once('_')?;
        let (ends, signature) = rest.split_once('_')?;
        Some(Self {
            key_id,
            ends: Timestamp::from_millis(ends.parse().ok()?),
            signature: BASE64.decode(signature).ok()?,
        })
    }

    pub(crate) fn admit(&self, key: &ApiKey, instance: &Instance) -> Result<Caller, ApiError> {
        instance
            .signature(self.key_id, self.ends)
            .verify_slice(&self.signature)
            .map_err(|_| ApiKey::unknown())?;
        if self.ends <= instance.process.now() {
            return Err(Code::Unauthenticated.because("the session has ended"));
        }
        Ok(Caller { by_session: true, ..key.caller()? })
    }
}

impl Instance {
    fn signature(&self, key_id: &str, ends: Timestamp) -> Hmac<Sha256> {
        let secret = self.cluster.session_key.map(u64::to_le_bytes);
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_flattened())
            .expect("HMAC takes a key of any length");
        mac.chain_update(format!("{key_id} {}", ends.millis()))
    }
}

/// A code that this process takes once, for a session: its hash, its key's id and its end.
#[derive(Default)]
pub(crate) struct SignIn(Mutex<Option<(String, String, Timestamp)>>);

impl Service {
    /// None unless `key` is good.
    pub(crate) fn sign_in_code(&self, key: &str) -> Option<String> {
        let instance = &self.instance;
        let id = ApiKey::id_of(key)?;
        instance.api_key(id)?.admit(key).ok()?;
        let code = format!(
            "{CODE_PREFIX}{}{}",
            instance.process.request_id(),
            instance.process.request_id()
        );
        *self.sign_in.0.lock() =
            Some((sha256(code.as_bytes()), id.into(), instance.process.now() + CODE_LASTS));
        Some(code)
    }

    /// None unless `text` looks like a code.
    pub(crate) fn redeem(&self, text: &str) -> Option<Result<Caller, ApiError>> {
        text.strip_prefix(CODE_PREFIX)?;
        let taken = self.sign_in.0.lock().take_if(|(hash, ..)| *hash == sha256(text.as_bytes()));
        let key = taken
            .filter(|(.., ends)| *ends > self.instance.process.now())
            .and_then(|(_, id, _)| self.instance.api_key(&id));
        let spent = "this sign-in link has been used, or is over an hour old";
        Some(match key {
            Some(key) => key.caller(),
            None => Err(Code::Unauthenticated.because(spent)),
        })
    }

    pub(crate) async fn create_session(
        &self,
        caller: &Caller,
        _: v1::CreateSessionRequest,
    ) -> Result<v1::Session, ApiError> {
        self.call("create_session", caller, Role::Viewer, async {
            let key_id = caller.key_id.clone().filter(|_| !caller.by_session);
            let key_id = key_id.ok_or_else(|| {
                Code::Forbidden.because("a session cannot begin another: send the key")
            })?;
            let ends = self.instance.process.now() + LASTS;
            let signature =
                BASE64.encode(self.instance.signature(&key_id, ends).finalize().into_bytes());
            Ok(v1::Session {
                token: format!("{PREFIX}{key_id}_{}_{signature}", ends.millis()),
                expires_at: ends.to_string(),
                owner: caller.owner.clone(),
                role: caller.role.name().into(),
                key_id,
            })
        })
        .await
    }
}
