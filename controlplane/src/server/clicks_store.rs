//! Making sure that all control planes keep clicks in one place, so that none shows only a part.

use atalho_analytics::{Engine, Sqlite};
use atalho_replication::{ALIVE_FOR, Heartbeat, Replication, WriterInfo};
use atalho_snapshot::WriterId;
use atalho_store::{StoreError, TICK};
use tokio::time::{Instant, sleep};

use crate::error::StartError;
use crate::folder::DataFolder;
use crate::handles::Handles;
use crate::settings::Settings;

/// Fails if the data folder has clicks, and `clicks.store` names another place.
pub(super) async fn check_none_left_behind(settings: &Settings) -> Result<(), StartError> {
    let own = Sqlite::new(DataFolder(&settings.data).clicks(), atalho_kernel::host_name());
    if own.location() == settings.clicks_location() || !own.has_visits().await.unwrap_or(false) {
        return Ok(());
    }
    Err(StartError::Refused(format!(
        "{} has clicks, which stats would lack, since clicks.store names {}. Take them to ClickHouse with \
         `atalho clicks move`, or move that file",
        own.path().display(),
        settings.clicks_location()
    )))
}

/// If an earlier run kept clicks in the data folder's file, and that is gone, has stats say so.
/// Links must go on without it.
pub(super) async fn note_if_lost(Handles { replication, settings, analytics, .. }: &Handles) {
    let own = Sqlite::new(DataFolder(&settings.data).clicks(), atalho_kernel::host_name());
    let (location, ours) = (own.location(), replication.writer.id());
    let mut earlier =
        replication.log.registries().into_values().flat_map(|registry| registry.writers);
    let was_used = earlier.any(|(id, info)| id != ours && info.clicks == location);
    if was_used && location == settings.clicks_location() && !own.exists() {
        tracing::warn!(
            "{} is missing or empty, so stats begin again at zero: to keep the old ones, put it back or run `atalho restore --clicks-only`",
            own.path().display()
        );
        // If no file can be made, the next start finds the same.
        drop(analytics.set_lost_before(replication.process.now()).await);
    }
}

/// Fails if a control plane that is running keeps them elsewhere than at `location`.
pub(super) async fn check_alone_or_shared(
    replication: &Replication,
    location: &str,
) -> Result<(), StartError> {
    let Replication { log, regions, writer, .. } = replication;
    let (ours, membership) = (writer.id(), regions.membership());
    // Of two that start at once in a region, the first stays.
    let is_rival = |(id, info): &(WriterId, WriterInfo)| {
        !info.clicks.is_empty()
            && info.clicks != location
            && (id.region() != ours.region() || *id < ours)
    };
    let listed =
        log.registries().into_iter().filter(|(region, _)| !membership.state(*region).is_gone());
    let rivals = Vec::from_iter(listed.flat_map(|(_, registry)| registry.writers).filter(is_rival));
    for (id, info) in rivals.iter().filter(|(_, info)| info.sealed.is_none()) {
        if is_running(replication, *id).await? {
            return Err(StartError::Refused(format!(
                "the control plane at {} keeps clicks in {}, and this one would keep them in {location}, so each \
                 would show only a part. Give all of them one clicks.store, such as clickhouse://HOST:8123/atalho. \
                 `atalho clicks move` takes along what SQLite has",
                info.address, info.clicks
            )));
        }
    }
    if let Some((_, info)) = rivals.last() {
        tracing::warn!(
            "an earlier control plane kept clicks in {}, and stats lack any that are still there: see clicks.store",
            info.clicks
        );
    }
    Ok(())
}

/// One that was killed is listed until it has been silent for long enough.
async fn is_running(replication: &Replication, id: WriterId) -> Result<bool, StoreError> {
    let beat = async || {
        let all = Heartbeat::all_of(&replication.db, id.region()).await?;
        Ok::<_, StoreError>(all.into_iter().find(|beat| beat.writer() == id))
    };
    let began = Instant::now();
    let first = beat().await?.map(|beat| beat.request_id);
    loop {
        match beat().await? {
            Some(beat) if beat.fenced => return Ok(false),
            Some(beat) if Some(&beat.request_id) != first.as_ref() => return Ok(true),
            _ if began.elapsed() > 2 * ALIVE_FOR => return Ok(false),
            _ => sleep(TICK / 10).await,
        }
    }
}
