//! The clicks that an edge answered from its cache. The nodes have counted all the others.

mod formats;
mod lines;
mod pieces;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::{Client, LinkRef, Origin, Visit, VisitKind, Visitors};
use atalho_link::{GeoIp, Rules, Timestamp, Utm, VisitorKey, is_scan};
use atalho_model::{ApiError, Caller, Code, InField, Record, Role};
use atalho_protocol::v1;
use atalho_store::{Process, StoreError, try_join_bounded};
use formats::{Format, Hit};
use lines::Lines;
pub use lines::{LogExcerpt, split_edge_log};
use pieces::{Line, Piece, Starts};
use tokio::sync::Semaphore;

use crate::clicks::{ClickIntake, PIECE_VISITS, VisitorKeys, link_ref};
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

/// Reads an edge's log, and has its cache hits counted.
pub(crate) struct EdgeLogs {
    process: Arc<Process>,
    link_repo: Arc<LinkRepo>,
    policies: Arc<PolicyCache>,
    click_intake: Arc<ClickIntake>,
    visitor_keys: Arc<VisitorKeys>,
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
            click_intake: handles.click_intake.clone(),
            visitor_keys: handles.visitor_keys.clone(),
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
                let starts = Starts::read(&self.click_intake).await?;
                let (now, geoip) = (self.process.now(), self.geoip.clone());
                // The permit goes with the reading, which goes on if the caller hangs up.
                let reading = tokio::task::spawn_blocking(move || {
                    (read(&log.data, geoip.as_deref(), &starts, now), permit)
                });
                let (outcome, _permit) = reading.await.map_err(|_| ApiError::stopping())?;
                let (pieces, mut result) = outcome?;
                let pieces = self.resolve(pieces, &mut result, now).await?;
                pieces::count(&self.click_intake, pieces, now + AGE_MAX + AGE_MAX / 10).await?;
                result.errors.sort_by_key(|error| error.line);
                Ok(result)
            })
            .await
    }

    /// Finds each hit's link, and hashes its visitor.
    async fn resolve(
        &self,
        pieces: Vec<Piece<NumberedHit>>,
        result: &mut v1::EdgeLogResult,
        now: Timestamp,
    ) -> Result<Vec<Piece<Visit>>, StoreError> {
        let lines = || pieces.iter().flat_map(|piece| &piece.lines);
        let hits = || {
            lines().filter_map(|line| if let Line::Hit((_, hit)) = line { Some(hit) } else { None })
        };
        let addresses =
            Vec::from_iter(HashSet::<_>::from_iter(hits().map(|hit| hit.address.clone())));
        let found =
            try_join_bounded(addresses.iter().map(|(host, path)| self.links_at(host, path)))
                .await?;
        let links = HashMap::<_, _>::from_iter(addresses.into_iter().zip(found));
        let mut keys = HashMap::new();
        for day in BTreeSet::from_iter(hits().map(|hit| hit.time.min(now).day())) {
            keys.insert(day, self.visitor_keys.of(day).await?);
        }

        let mut visit = |line| {
            let (line, hit): NumberedHit = match line {
                Line::Hit(hit) => hit,
                Line::Ignored => return Line::Ignored,
                Line::Failed => return Line::Failed,
            };
            let Some(found) = links[&hit.address].iter().find_map(|link| link.at(hit.time)) else {
                let (host, path) = &hit.address;
                fail(
                    result,
                    line,
                    if links[&hit.address].is_empty() {
                        format!("there is no link at {host:.100}/{path:.300}")
                    } else {
                        format!("the link at {host:.100}/{path:.300} was created later")
                    },
                );
                return Line::Failed;
            };
            result.hits += 1;
            // A clock that is ahead puts no click in the future.
            let time = hit.time.min(now);
            Line::Hit(Hit { time, ..hit }.into_visit(found, &keys[&time.day()]))
        };
        let piece = |Piece { ids, start, lines }| Piece {
            ids,
            start,
            lines: lines.into_iter().map(&mut visit).collect(),
        };
        Ok(pieces.into_iter().map(piece).collect())
    }

    /// The link that a node would answer with, and those that it would have if that one had not been there yet.
    async fn links_at(&self, host: &str, path: &str) -> Result<Vec<Found>, StoreError> {
        let rules = self.policies.rules(Rules::clone);
        let (mut found, mut known) = (Vec::new(), KnownLinks::default());
        while let Some((record, _)) =
            self.link_repo.route(&rules, (host, path), &mut known).await?.link
        {
            let Record { link, created_at, .. } = &record;
            let (created_at, is_gone) = (*created_at, link.behaviour.tombstone);
            known.assume(link.key.clone(), None);
            let target = if is_gone { "" } else { link.target.as_str() }.into();
            found.push(Found { link: link_ref(&record).into(), target, created_at });
            if link.version.generation > 0 || self.process.now().since(created_at) > AGE_MAX {
                break;
            }
        }
        Ok(found)
    }
}

/// With its line's number.
type NumberedHit = (u64, Hit);

#[derive(Clone)]
struct Found {
    link: Arc<LinkRef>,
    /// The one that it has now. An edge keeps no answer of a rule or a split.
    target: Arc<str>,
    created_at: Timestamp,
}

impl Found {
    /// The link that its key had at `time`, if it had one.
    fn at(&self, time: Timestamp) -> Option<Self> {
        // Some logs give whole seconds.
        if time + Duration::from_secs(1) > self.created_at {
            return Some(self.clone());
        }
        let earlier = LinkRef {
            key: self.link.key.clone(),
            generation: self.link.generation.checked_sub(1)?,
        };
        Some(Self { link: earlier.into(), target: "".into(), created_at: Timestamp::ZERO })
    }
}

impl Hit {
    fn into_visit(self, Found { link, target, .. }: Found, key: &VisitorKey) -> Visit {
        let kind = VisitKind::from(self.agent.device);
        let (mut origin, mut visitors) = (Origin::default(), Visitors::Counted(0));
        origin.client.kind = kind;
        if kind.is_click() {
            let client = Client {
                kind,
                country: self.country.map(|country| country.as_str().into()).unwrap_or_default(),
                browser: self.agent.browser.into(),
                system: self.agent.system.into(),
                scan: is_scan(self.query.as_bytes()),
                coarse: false,
            };
            let utm = Utm::of(self.query.as_bytes(), target.as_bytes());
            origin = Origin { client, referrer: self.referrer, utm };
            if let Some((address, user_agent)) = self.visitor {
                let of_link = (link.key.borrowed(), link.generation);
                visitors =
                    Visitors::Hashed(key.hash(of_link, self.time, address, user_agent.as_bytes()));
            }
        }
        Visit { time: self.time, link, origin: origin.into(), target, visitors, count: 1 }
    }
}

fn read(
    data: &[u8],
    geoip: Option<&GeoIp>,
    starts: &Starts,
    now: Timestamp,
) -> Result<(Vec<Piece<NumberedHit>>, v1::EdgeLogResult), ApiError> {
    let (mut lines, mut format) = (Lines::new(data).in_field("body")?, Format::default());
    let mut pieces = Vec::<Piece<_>>::new();
    let mut seen = HashSet::new();
    let mut result = v1::EdgeLogResult::default();
    while let Some(line) = lines.next().in_field("body")? {
        check_size(line.number, line.bytes_so_far)?;
        if !line.is_request() || line.text == PROBE {
            format.note(line.text);
            continue;
        }
        let open = pieces.pop_if(|last| last.lines.len() < PIECE_VISITS);
        let mut piece = open.unwrap_or_else(Piece::new);
        let request = format.parse(line.text, geoip);
        if let Ok((id, _)) = &request {
            piece.note_request(id, starts);
        }
        let hit = match request {
            Ok((_, Some(hit))) if hit.time + AGE_MAX < now => Err("it is over 30 days old".into()),
            request => request.map(|(id, hit)| hit.filter(|_| seen.insert(id))),
        };
        result.ignored += u64::from(matches!(hit, Ok(None)));
        piece.lines.push(match hit {
            Ok(Some(hit)) => Line::Hit((line.number, hit)),
            Ok(None) => Line::Ignored,
            Err(detail) => {
                fail(&mut result, line.number, detail);
                Line::Failed
            }
        });
        pieces.push(piece);
    }
    match result.errors.first().filter(|_| pieces.iter().all(|piece| piece.ids.is_empty())) {
        Some(v1::LineError { line, detail }) => Err(ApiError::invalid(
            "body",
            format_args!("it is no edge's log; in line {line}, {detail}"),
        )),
        None => Ok((pieces, result)),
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
