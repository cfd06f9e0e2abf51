//! Batches to the control plane, a few at a time, and their results in the order of the file.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use atalho_formats::Entry;
use atalho_protocol::v1::{self, imports_client::ImportsClient};
use atalho_protocol::{Authorized, CODE_TRAILER};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Response, Status};
use xxhash_rust::xxh3::xxh3_64;

use super::Writing;
use super::file::Opened;
use super::report::Report;
use super::verify::Verifier;

const BATCHES_AT_ONCE: usize = 8;
/// How long a control plane may stay away. Past it the import stops, and can be run again.
const PATIENCE: Duration = Duration::from_secs(60);

struct Sent {
    entries: Vec<Entry>,
    /// Hashes of its slugs.
    slugs: HashSet<u64>,
    results: AbortOnDropHandle<Result<Vec<v1::ImportResult>, Status>>,
}

pub(super) async fn all(
    client: ImportsClient<Authorized>,
    mut request: v1::ImportLinksRequest,
    mut file: Opened,
    writing: &Writing,
    report: &mut Report,
) -> anyhow::Result<()> {
    let verifier = writing.verify.then(|| Verifier::new(writing.node.clone())).transpose()?;
    // It has no links, so a wrong key, owner or address shows at once, and the import is listed.
    let open = || async { client.clone().import_links(request.clone()).await };
    match open().await {
        Err(busy) if busy.metadata().contains_key("retry-after") => drop(insist(open).await?),
        opened => drop(opened?),
    }
    request.name = None;
    let mut sent = VecDeque::<Sent>::new();
    let mut fault = Ok(());
    loop {
        let next = match file.batches.recv().await.transpose() {
            Ok(next) => next,
            Err(cause) => {
                fault = Err(cause);
                None
            }
        };
        let links = Vec::from_iter(
            next.iter()
                .flatten()
                .flat_map(|entry| entry.links.iter().flatten())
                .map(|link| in_our_domain(link.clone(), writing)),
        );
        let slugs = HashSet::from_iter(links.iter().filter_map(|row| {
            Some(xxh3_64(row.link.as_ref()?.slug.as_ref()?.to_lowercase().as_bytes()))
        }));
        // Of two rows with one slug, the earlier must be the one that is taken.
        while (next.is_none()
            || sent.len() >= BATCHES_AT_ONCE
            || sent.iter().any(|earlier| !earlier.slugs.is_disjoint(&slugs)))
            && let Some(Sent { entries, results, .. }) = sent.pop_front()
        {
            let results = results.await??;
            let faults = match &verifier {
                Some(verifier) => verifier.check(&results).await?,
                None => Vec::new(),
            };
            report.take(&entries, results, faults)?;
        }
        let Some(entries) = next else { return fault };
        let client = client.clone();
        let request = v1::ImportLinksRequest { links, ..request.clone() };
        let call = async move {
            let import = || {
                let (mut client, request) = (client.clone(), request.clone());
                async move { client.import_links(request).await }
            };
            Ok(insist(import).await?.results)
        };
        sent.push_back(Sent {
            entries,
            slugs,
            results: AbortOnDropHandle::new(tokio::spawn(call)),
        });
    }
}

fn in_our_domain(mut row: v1::ImportedLink, writing: &Writing) -> v1::ImportedLink {
    let is_its_host = |from: &str| {
        row.host.as_ref().is_some_and(|host| {
            host == from || host.rsplit_once(':').is_some_and(|(name, _)| name == from)
        })
    };
    if let (Some(link), Some((_, to))) =
        (&mut row.link, writing.map_domain.iter().find(|(from, _)| is_its_host(from)))
    {
        link.domain = Some(to.clone());
    }
    row
}

/// Repeats a call while the control plane is busy or away.
pub(super) async fn insist<T, F: Future<Output = Result<Response<T>, Status>>>(
    call: impl Fn() -> F,
) -> Result<T, Status> {
    let mut began = Instant::now();
    loop {
        let failure = match call().await {
            Ok(answer) => return Ok(answer.into_inner()),
            Err(failure) => failure,
        };
        let advised = failure
            .metadata()
            .get("retry-after")
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let is_refused = failure.metadata().contains_key(CODE_TRAILER) && advised.is_none();
        if is_refused
            || began.elapsed() >= PATIENCE
            || matches!(failure.code(), Code::Unimplemented | Code::OutOfRange)
        {
            return Err(failure);
        }
        sleep(Duration::from_secs(advised.unwrap_or(1))).await;
        if advised.is_some() && failure.code() == Code::ResourceExhausted {
            // Being kept to a rate is no outage.
            began = Instant::now();
        }
    }
}
