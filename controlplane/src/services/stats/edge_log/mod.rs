//! The clicks that an edge answered from its cache. The nodes have counted all the others.

mod formats;
mod lines;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{GeoIp, Key, Rules, Timestamp};
use atalho_model::{ApiError, Caller, Code, InField, Record, Role, sha256};
use atalho_protocol::v1;
use atalho_store::{Process, StoreError, try_join_bounded};
use formats::{Format, Hit};
use lines::Lines;
pub use lines::{LogExcerpt, split_edge_log};
use tokio::sync::Semaphore;

use crate::clicks::{Inbox, PIECE_TALLIES, Piece, Tally};
use crate::handles::Handles;
use crate::repo::policies::PolicyCache;
use crate::repo::{KnownLinks, LinkRepo};
use crate::services::shared::{Calls, Shared};

/// In one call. The command cuts a larger file up.
const LINES_MAX: u64 = 500_000;
/// Once it is unpacked. It is read a line at a time, so this bounds work and not memory.
const BYTES_MAX: u64 = 512 << 20;
const ERRORS_SHOWN: usize = 20;
/// An older request is refused, since we may have forgotten that we counted it.
const AGE_MAX: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// What Cloudflare sends to see whether a destination works.
const PROBE: &[u8] = br#"{"content":"tests"}"#;

/// Reads an edge's log, and passes its cache hits to the inbox of clicks.
pub(crate) struct EdgeLogs {
    process: Arc<Process>,
    link_repo: Arc<LinkRepo>,
    policies: Arc<PolicyCache>,
    inbox: Arc<Inbox>,
    calls: Arc<Calls>,
    geoip: Option<Arc<GeoIp>>,
    /// Edges' logs are read whole, and so one at a time.
    permit: Arc<Semaphore>,
}

impl EdgeLogs {
    pub(crate) fn new(handles: &Handles, shared: &Shared) -> Arc<Self> {
        Arc::new(Self {
            process: handles.replication.process.clone(),
            link_repo: handles.link_repo.clone(),
            policies: handles.policies.clone(),
            inbox: handles.inbox.clone(),
            calls: shared.calls.clone(),
            geoip: handles.settings.geoip.clone(),
            permit: Arc::new(Semaphore::new(1)),
        })
    }

    pub(crate) async fn accept_edge_log(
        &self,
        caller: &Caller,
        log: v1::EdgeLog,
    ) -> Result<v1::EdgeLogResult, ApiError> {
        self.calls
            .run("send_edge_log", caller, Role::Node, async {
                let permit = self.permit.clone().acquire_owned().await;
                let (now, geoip) = (self.process.now(), self.geoip.clone());
                // The permit goes with the reading, which goes on if the caller hangs up.
                let reading = tokio::task::spawn_blocking(move || {
                    (read(&log.data, geoip.as_deref(), now), permit)
                });
                let (outcome, _permit) = reading.await.map_err(|_| ApiError::stopping())?;
                let (parts, mut result) = outcome?;

                let hits = parts.iter().flat_map(|part| part.hits.iter().flatten());
                let addresses = Vec::from_iter(HashSet::<_>::from_iter(
                    hits.map(|(_, hit)| hit.address.clone()),
                ));
                let found = try_join_bounded(
                    addresses.iter().map(|(host, path)| self.links_at(host, path)),
                )
                .await?;
                let links = HashMap::<_, _>::from_iter(addresses.into_iter().zip(found));
                let mut tally = |(line, hit): (u64, Hit)| match links[&hit.address]
                    .iter()
                    .find_map(|link| link.at(hit.time))
                {
                    Some(link) => {
                        result.hits += 1;
                        Tally::check(hit.into_tally(link), now)
                    }
                    None => {
                        fail(
                            &mut result,
                            line,
                            format!(
                                "there is no link at {:.100}/{:.300}",
                                hit.address.0, hit.address.1
                            ),
                        );
                        None
                    }
                };
                let pieces = parts.into_iter().filter_map(|Part { id, hits }| {
                    let tallies = hits.into_iter().map(|hit| tally(hit?)).collect();
                    Some(Piece { id: id?, tallies, remembered_until: now + AGE_MAX + AGE_MAX / 10 })
                });
                self.inbox.accept(pieces.collect()).await?;
                result.errors.sort_by_key(|error| error.line);
                Ok(result)
            })
            .await
    }

    /// The link that a node would answer with, and those that it would have if that one had not been there yet.
    async fn links_at(&self, host: &str, path: &str) -> Result<Vec<Found>, StoreError> {
        let rules = self.policies.rules(Rules::clone);
        let (mut found, mut known) = (Vec::new(), KnownLinks::default());
        while let Some((Record { link, created_at, .. }, _)) =
            self.link_repo.route(&rules, (host, path), &mut known).await?.link
        {
            known.assume(link.key.clone(), None);
            found.push(Found { key: link.key, generation: link.version.generation, created_at });
            if link.version.generation > 0 || self.process.now().since(created_at) > AGE_MAX {
                break;
            }
        }
        Ok(found)
    }
}

/// Some lines in a row, known by the first request among them.
#[derive(Default)]
struct Part {
    id: Option<String>,
    /// Each with its line's number.
    hits: Vec<Option<(u64, Hit)>>,
}

struct Found {
    key: Key,
    generation: u32,
    created_at: Timestamp,
}

impl Found {
    /// The key and the generation that it had at `time`, if it had a link.
    fn at(&self, time: Timestamp) -> Option<(&Key, u32)> {
        // Some logs give whole seconds.
        let is_earlier = time + Duration::from_secs(1) <= self.created_at;
        Some((&self.key, self.generation.checked_sub(is_earlier.into())?))
    }
}

impl Hit {
    fn into_tally(self, (key, generation): (&Key, u32)) -> v1::Tally {
        v1::Tally {
            domain: key.domain.0,
            slug: key.slug.to_string(),
            generation,
            hour: self.time.hour(),
            visit: v1::Visit::from(self.device).into(),
            country: self.country.map(|country| country.as_str().into()).unwrap_or_default(),
            referrer: self.referrer,
            count: 1,
        }
    }
}

fn read(
    data: &[u8],
    geoip: Option<&GeoIp>,
    now: Timestamp,
) -> Result<(Vec<Part>, v1::EdgeLogResult), ApiError> {
    let (mut lines, mut format) = (Lines::new(data).in_field("body")?, Format::default());
    let mut parts = Vec::<Part>::new();
    let mut seen = HashSet::new();
    let mut result = v1::EdgeLogResult::default();
    while let Some(line) = lines.next().in_field("body")? {
        check_size(line.number, line.bytes_so_far)?;
        if !line.is_request() || line.text == PROBE {
            format.note(line.text);
            continue;
        }
        let mut part = parts.pop_if(|last| last.hits.len() < PIECE_TALLIES).unwrap_or_default();
        let request = format.parse(line.text, geoip);
        if let Ok((id, _)) = &request {
            part.id.get_or_insert_with(|| {
                format!("{:.32}/{}", sha256(id.as_bytes()), part.hits.len())
            });
        }
        let hit = match request {
            Ok((_, Some(hit))) if hit.time + AGE_MAX < now => Err("it is over 30 days old".into()),
            request => request.map(|(id, hit)| hit.filter(|_| seen.insert(id))),
        };
        result.ignored += u64::from(matches!(hit, Ok(None)));
        part.hits.push(
            hit.map_err(|detail| fail(&mut result, line.number, detail))
                .ok()
                .flatten()
                .map(|hit| (line.number, hit)),
        );
        parts.push(part);
    }
    match result.errors.first().filter(|_| parts.iter().all(|part| part.id.is_none())) {
        Some(v1::LineError { line, detail }) => Err(ApiError::invalid(
            "body",
            format_args!("it is no edge's log; in line {line}, {detail}"),
        )),
        None => Ok((parts, result)),
    }
}

fn check_size(lines: u64, bytes: u64) -> Result<(), ApiError> {
    let limit = match (lines, bytes) {
        (..=LINES_MAX, ..=BYTES_MAX) => return Ok(()),
        (..=LINES_MAX, _) => format!("{} MiB", BYTES_MAX >> 20),
        _ => format!("{LINES_MAX} lines"),
    };
    Err(Code::TooLarge
        .because(format_args!("the log has over {limit}: `atalho clicks send` takes any size")))
}

fn fail(result: &mut v1::EdgeLogResult, line: u64, detail: String) {
    result.failed += 1;
    if result.errors.len() < ERRORS_SHOWN {
        result.errors.push(v1::LineError { line, detail });
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[test]
    fn a_log_may_unpack_to_its_limit_and_no_further() {
        let unpacked = limit("An edge's log in a call, unpacked");
        let bytes = unpacked.value() as u64;
        assert!(check_size(1, bytes).is_ok());
        let refusal = check_size(1, bytes + 1).unwrap_err();
        assert_eq!(refusal.code, Code::TooLarge);
        unpacked.is_named_in(&refusal.to_string());
    }
}
