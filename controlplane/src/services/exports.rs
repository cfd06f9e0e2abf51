//! Exports. A whole one has all that decides what any host and path answer.

use std::sync::Arc;

use atalho_model::{ApiError, Caller, Code, Record, Role, given};
use atalho_protocol::v1;
use atalho_store::{Db, Segment, try_join_bounded};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::domains::Domains;
use super::moderation::Moderation;
use crate::handles::Handles;
use crate::repo::LinkRepo;
use crate::repo::policies::{PolicyCache, PolicyRepo};
use crate::services::links::read::LinkReader;
use crate::services::shared::{Calls, Presenter, READS_MAX, Shared, TenantLimits};

type Export<T> = Result<BoxStream<'static, Result<T, ApiError>>, ApiError>;

/// Streams links page by page, and in a whole export also domains, blocks and tombstones.
pub(crate) struct Exports {
    db: Db,
    link_repo: Arc<LinkRepo>,
    policies: Arc<PolicyCache>,
    policy_repo: Arc<PolicyRepo>,
    calls: Arc<Calls>,
    tenant_limits: Arc<TenantLimits>,
    presenter: Arc<Presenter>,
    domains: Arc<Domains>,
    moderation: Arc<Moderation>,
    link_reader: Arc<LinkReader>,
}

impl Exports {
    pub(crate) fn new(
        handles: &Handles,
        shared: &Shared,
        domains: &Arc<Domains>,
        moderation: &Arc<Moderation>,
        link_reader: &Arc<LinkReader>,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            link_repo: handles.link_repo.clone(),
            policies: handles.policies.clone(),
            policy_repo: handles.policy_repo.clone(),
            calls: shared.calls.clone(),
            tenant_limits: shared.tenant_limits.clone(),
            presenter: shared.presenter.clone(),
            domains: domains.clone(),
            moderation: moderation.clone(),
            link_reader: link_reader.clone(),
        })
    }

    pub(crate) async fn export_links(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::ListLinksRequest,
    ) -> Export<v1::Link> {
        let records = self.export_records(caller, request, false).await?;
        Ok(records.try_filter_map(async |record| Ok(record.link)).boxed())
    }

    pub(crate) async fn export(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::ListLinksRequest,
    ) -> Export<v1::ExportRecord> {
        let v1::ListLinksRequest { page_token, tag, state, q, url, owner, domain, .. } = &request;
        let is_filtered = [page_token, tag, state, q, url, owner, domain]
            .into_iter()
            .any(|filter| given(filter).is_some());
        self.export_records(caller, request.clone(), caller.role == Role::Admin && !is_filtered)
            .await
    }

    /// Each page is read when the one before has been taken. Bad input fails before the stream.
    /// If links were left out, it ends in an error that names them.
    async fn export_records(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::ListLinksRequest,
        is_whole: bool,
    ) -> Export<v1::ExportRecord> {
        let request =
            v1::ListLinksRequest { page_size: request.page_size.or(Some(READS_MAX)), ..request };
        let permit = self.tenant_limits.of(&caller.owner).acquire_export()?;
        let start = async {
            let policies =
                if is_whole { self.exported_policies(caller).await? } else { Vec::new() };
            Ok((policies, self.link_reader.page_of_export(caller, &request).await?))
        };
        let (policies, first) = self.calls.run("export", caller, Role::Viewer, start).await?;
        let (service, owner) = (self.clone(), caller.clone());
        let later = stream::try_unfold(first.next_page_token.clone(), move |page_token| {
            let (service, caller) = (service.clone(), owner.clone());
            let request = v1::ListLinksRequest { page_token, ..request.clone() };
            async move {
                if request.page_token.is_none() {
                    return Ok(None);
                }
                service.policies.check_not_revoked(&caller)?;
                let page = service
                    .db
                    .unless_unavailable(service.link_reader.page_of_export(&caller, &request))
                    .await??;
                let next = page.next_page_token.clone();
                Ok::<_, ApiError>(Some((page, next)))
            }
        });
        let left_out = Arc::new(Mutex::new(Vec::new()));
        let noted = left_out.clone();
        let links = stream::iter([Ok(first)]).chain(later).map_ok(move |page| {
            noted.lock().extend(page.left_out);
            stream::iter(page.links).map(Ok)
        });
        // They come last, so that a link which becomes one meanwhile is not missed.
        let tombstones =
            stream::iter(is_whole.then(|| self.clone().tombstones(caller.clone()))).flatten();
        let end = stream::once(async move { (incomplete(&left_out.lock()), permit).0 })
            .filter_map(async |error| error.map(Err));
        let links = links
            .try_flatten()
            .chain(tombstones)
            .chain(end)
            .map_ok(|link| v1::ExportRecord { link: Some(link), policy: None });
        let policies = policies
            .into_iter()
            .map(|policy| Ok(v1::ExportRecord { link: None, policy: Some(policy) }));
        Ok(stream::iter(policies).chain(links).boxed())
    }

    /// Domains go first, since one cannot be given an address that is blocked already.
    async fn exported_policies(
        &self,
        caller: &Caller,
    ) -> Result<Vec<v1::ExportedPolicy>, ApiError> {
        self.policy_repo.refresh().await?;
        let domains = self
            .domains
            .exported_domains(caller)?
            .into_iter()
            .map(|domain| v1::ExportedPolicy { domain: Some(domain), block: None });
        let blocks = self
            .moderation
            .exported_blocks()?
            .into_iter()
            .map(|block| v1::ExportedPolicy { domain: None, block: Some(block) });
        Ok(domains.chain(blocks).collect())
    }

    /// No list has them, so the whole table is scanned.
    fn tombstones(
        self: Arc<Self>,
        caller: Caller,
    ) -> impl Stream<Item = Result<v1::Link, ApiError>> {
        let pages = stream::try_unfold(Some(None), move |from| {
            let (service, caller) = (self.clone(), caller.clone());
            async move {
                let Some(from) = from else { return Ok(None) };
                service.policies.check_not_revoked(&caller)?;
                let (links, next) =
                    service.db.unless_unavailable(service.tombstones_from(from)).await??;
                Ok::<_, ApiError>(Some((stream::iter(links).map(Ok), next.map(Some))))
            }
        });
        pages.try_flatten()
    }

    async fn tombstones_from(
        &self,
        from: Option<String>,
    ) -> Result<(Vec<v1::Link>, Option<String>), ApiError> {
        let (mut rows, next) = self.db.scan::<Record>(Segment { index: 0, count: 1 }, from).await?;
        rows.retain(|row| row.link.behaviour.tombstone && !row.link.behaviour.withdrawn);
        // Another region's row may have a later state of its key.
        let latest = rows.into_iter().map(async |row| {
            let held = self.link_repo.get_or_salvage(&row.link.key).await?.record;
            let is_this =
                |held: &Record| held.link.version == row.link.version && held.region == row.region;
            Ok::<_, ApiError>(
                held.filter(is_this).map(|record| self.presenter.present_for_export(record)),
            )
        });
        Ok((try_join_bounded(latest).await?.into_iter().flatten().collect(), next))
    }
}

fn incomplete(left_out: &[String]) -> Option<ApiError> {
    let (count, which) = match left_out.len() {
        0 => return None,
        1 => (1, "link, whose row in the store is"),
        count => (count, "links, whose rows in the store are"),
    };
    Some(Code::Damaged.because(format_args!(
        "the export left out {count} {which} damaged: {}",
        left_out.join(", ")
    )))
}
