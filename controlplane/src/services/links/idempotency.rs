//! `Idempotency-Key`. The first request records which link it is about to create, before it
//! creates it. Every repeat, concurrent or after a crash, then works towards that same link.

use std::time::Duration;

use atalho_link::{Key, Timestamp};
use atalho_model::{ApiError, Code, key_of, sha256, short_id};
use atalho_protocol::v1;
use atalho_store::{Db, Kind, PURGE_AT, REQUEST_ID, Stored, Table, Writes};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const KEY_BYTES_MAX: usize = 255;

/// The link that a create is working towards.
pub(super) struct Plan {
    pub(super) id: String,
    pub(super) key: Key,
    pub(super) created_at: Timestamp,
    /// The generation of the key that the recorded plan claims. None until this key is recorded.
    pub(super) generation: Option<u32>,
    /// The request id of our row, once there is one.
    pub(super) recorded_as: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct IdempotencyRow {
    key_hash: String,
    region: String,
    request_id: String,
    body_hash: String,
    /// These two are empty in the row of a batch, whose links have rows of their own.
    link_id: String,
    short_id: String,
    generation: u32,
    created_at: u64,
    purge_at: u64,
}

impl Stored for IdempotencyRow {
    const TABLE: &'static Table = &Table {
        name: "idempotency",
        writes: Writes::ConditionalInEveryRegion,
        partition: "key_hash",
        sort: "region",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("body_hash", Kind::Text),
            ("link_id", Kind::Text),
            ("short_id", Kind::Text),
            ("generation", Kind::Integer),
            ("created_at", Kind::Integer),
            (PURGE_AT, Kind::Integer),
        ],
    };
}

pub(crate) struct Idempotency {
    key_hash: String,
    /// Of the body as protobuf, which leaves out the fields that are not set. So neither the order
    /// of JSON fields nor a field that a later release adds makes another body.
    body_hash: String,
}

impl Idempotency {
    pub(super) fn of_link(
        owner: &str,
        key: Option<&str>,
        link: &v1::NewLink,
    ) -> Result<Option<Self>, ApiError> {
        Self::new(owner, key, || link.encode_to_vec())
    }

    pub(super) fn of_batch(
        owner: &str,
        key: Option<&str>,
        batch: &[Result<v1::NewLink, ApiError>],
    ) -> Result<Option<Self>, ApiError> {
        let encode = |link: &Result<v1::NewLink, _>| {
            link.as_ref().map_or(vec![0], Message::encode_length_delimited_to_vec)
        };
        // No message begins with a zero, so a batch is never taken for one link.
        Self::new(owner, key, || [0].into_iter().chain(batch.iter().flat_map(encode)).collect())
    }

    fn new(
        owner: &str,
        key: Option<&str>,
        body: impl FnOnce() -> Vec<u8>,
    ) -> Result<Option<Self>, ApiError> {
        let Some(key) = key else { return Ok(None) };
        if !(1..=KEY_BYTES_MAX).contains(&key.len()) {
            return Err(ApiError::invalid(
                "Idempotency-Key",
                format_args!("it must have 1 to {KEY_BYTES_MAX} bytes"),
            ));
        }
        let key_hash = sha256(json!([owner, key]).to_string().as_bytes());
        Ok(Some(Self { key_hash, body_hash: sha256(&body()) }))
    }

    pub(super) fn for_item(&self, index: usize) -> Self {
        Self { key_hash: format!("{}/{index}", self.key_hash), body_hash: self.body_hash.clone() }
    }

    /// Ties the key to a batch's body.
    pub(super) async fn claim_for_batch(&self, db: &Db, region: &str) -> Result<(), ApiError> {
        while self.read(db, region).await?.is_none() {
            db.compare_and_set(
                &self.row(db, region, String::new(), String::new(), db.process.now()),
                None,
            )
            .await?;
        }
        Ok(())
    }

    /// Replaces `plan` by the recorded one, and says whether that was news.
    pub(super) async fn load_plan(
        &self,
        db: &Db,
        region: &str,
        plan: &mut Plan,
    ) -> Result<bool, ApiError> {
        let row = self.read(db, region).await?;
        let Some(row) = row.filter(|row| plan.recorded_as.as_ref() != Some(&row.request_id)) else {
            return Ok(false);
        };
        let (key, created_at) = (key_of(&row.short_id), Timestamp::from_millis(row.created_at));
        *plan = Plan {
            id: row.link_id,
            key,
            created_at,
            generation: Some(row.generation),
            recorded_as: Some(row.request_id),
        };
        Ok(true)
    }

    /// Records that `plan` is about to claim `generation` of its key. False if a duplicate of
    /// this request has recorded another plan since we looked.
    pub(super) async fn record(
        &self,
        db: &Db,
        region: &str,
        plan: &mut Plan,
        generation: u32,
    ) -> Result<bool, ApiError> {
        if plan.generation != Some(generation) {
            let row = self.row(db, region, plan.id.clone(), short_id(&plan.key), plan.created_at);
            let row = IdempotencyRow { generation, ..row };
            if db.compare_and_set(&row, plan.recorded_as.as_deref()).await? {
                (plan.generation, plan.recorded_as) = (Some(generation), Some(row.request_id));
            }
        }
        Ok(plan.generation == Some(generation))
    }

    async fn read(&self, db: &Db, region: &str) -> Result<Option<IdempotencyRow>, ApiError> {
        match db.get::<IdempotencyRow>(&self.key_hash, region).await? {
            Some(row) if row.body_hash != self.body_hash => Err(Code::IdempotencyConflict
                .because("this Idempotency-Key was used with another body")),
            row => Ok(row),
        }
    }

    fn row(
        &self,
        db: &Db,
        region: &str,
        link_id: String,
        short_id: String,
        created_at: Timestamp,
    ) -> IdempotencyRow {
        IdempotencyRow {
            key_hash: self.key_hash.clone(),
            region: region.into(),
            request_id: db.process.request_id(),
            body_hash: self.body_hash.clone(),
            link_id,
            short_id,
            generation: 0,
            created_at: created_at.millis(),
            purge_at: (created_at + REMEMBERED_FOR).seconds_rounded_up(),
        }
    }
}
