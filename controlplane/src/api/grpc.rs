//! The service as gRPC.

use std::sync::Arc;

use atalho_model::Caller;
use atalho_protocol::v1;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::service::Service;

pub(super) struct Adapter(pub(super) Arc<Service>);

type Reply<T> = Result<Response<T>, Status>;

/// Who sent a request, and its message.
pub(crate) fn open<T>(request: Request<T>) -> Result<(Caller, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::unauthenticated("no key was checked"))?, message))
}

/// Implements each RPC by the call of the service that takes and gives the same messages.
macro_rules! adapt {
    ($server:path { $($rpc:ident($request:ident) -> $reply:ident = $call:ident;)* } $($rest:tt)*) => {
        #[tonic::async_trait]
        impl $server for Adapter {
            $(async fn $rpc(&self, request: Request<v1::$request>) -> Reply<v1::$reply> {
                let (caller, request) = open(request)?;
                Ok(self.0.$call(&caller, request).await?.into())
            })*
            $($rest)*
        }
    };
}

adapt! {
    v1::links_server::Links {
        create_link(CreateLinkRequest) -> Link = create;
        get_link(LinkRequest) -> Link = get;
        list_links(ListLinksRequest) -> ListLinksResponse = list;
        update_link(UpdateLinkRequest) -> Link = update;
        delete_link(LinkRequest) -> Link = delete;
        restore_link(LinkRequest) -> Link = restore;
        block_link(LinkRequest) -> Link = block;
        unblock_link(LinkRequest) -> Link = unblock;
        erase_link(LinkRequest) -> Link = erase;
        get_link_history(GetLinkHistoryRequest) -> ListEventsResponse = history;
        get_link_qr(QrRequest) -> QrCode = qr;
        bulk_update_links(BulkRequest) -> BulkResponse = bulk_update;
        bulk_delete_links(BulkRequest) -> BulkResponse = bulk_delete;
    }

    async fn batch_create_links(
        &self,
        request: Request<v1::BatchCreateLinksRequest>,
    ) -> Reply<v1::BatchCreateLinksResponse> {
        let (caller, v1::BatchCreateLinksRequest { links, idempotency_key }) = open(request)?;
        Ok(self.0.create_batch(&caller, links.into_iter().map(Ok), idempotency_key).await?.into())
    }

    type ExportLinksStream = BoxStream<'static, Result<v1::Link, Status>>;

    async fn export_links(
        &self,
        request: Request<v1::ListLinksRequest>,
    ) -> Reply<Self::ExportLinksStream> {
        let (caller, request) = open(request)?;
        Ok(self.0.export_links(&caller, request).await?.err_into().boxed().into())
    }
}

adapt! {
    v1::imports_server::Imports {
        import_links(ImportLinksRequest) -> ImportLinksResponse = import_links;
        read_import_file(ImportFile) -> ImportPreview = read_import_file;
        list_imports(ListImportsRequest) -> ListImportsResponse = list_imports;
        undo_import(UndoImportRequest) -> UndoImportResponse = undo_import;
    }

    type ExportStream = BoxStream<'static, Result<v1::ExportRecord, Status>>;

    async fn export(&self, request: Request<v1::ListLinksRequest>) -> Reply<Self::ExportStream> {
        let (caller, request) = open(request)?;
        Ok(self.0.export(&caller, request).await?.err_into().boxed().into())
    }
}

adapt! {
    v1::owners_server::Owners {
        create_key(CreateKeyRequest) -> Key = create_key;
        list_keys(ListKeysRequest) -> ListKeysResponse = list_keys;
        revoke_key(RevokeKeyRequest) -> Key = revoke_key;
        create_session(CreateSessionRequest) -> Session = create_session;
        end_session(EndSessionRequest) -> EndSessionResponse = end_session;
        create_sign_in_code(CreateSignInCodeRequest) -> SignInCode = create_sign_in_code;
        get_owner(GetOwnerRequest) -> Owner = get_owner;
        set_owner(SetOwnerRequest) -> Owner = set_owner;
    }
}

adapt! {
    v1::domains_server::Domains {
        create_domain(DomainSettings) -> Domain = create_domain;
        get_domain(DomainRequest) -> Domain = get_domain;
        list_domains(ListDomainsRequest) -> ListDomainsResponse = list_domains;
        update_domain(UpdateDomainRequest) -> Domain = update_domain;
        remove_domain(DomainRequest) -> Domain = remove_domain;
        get_pool(DomainRequest) -> Pool = get_pool;
        fill_pool(FillPoolRequest) -> Pool = fill_pool;
    }
}

adapt! {
    v1::moderation_server::Moderation {
        block_host(BlockRequest) -> Block = block_host;
        unblock_host(BlockRequest) -> Block = unblock_host;
        block_owner(BlockRequest) -> Block = block_owner;
        unblock_owner(BlockRequest) -> Block = unblock_owner;
        list_blocks(ListBlocksRequest) -> ListBlocksResponse = list_blocks;
        list_events(ListEventsRequest) -> ListEventsResponse = list_events;
    }
}

adapt! {
    v1::cluster_server::Cluster {
        get_status(GetStatusRequest) -> ClusterStatus = status;
        forget_node(ForgetNodeRequest) -> NodeStatus = forget_node;
        remove_damaged_row(RowKey) -> DamagedRow = remove_damaged_row;
        add_region(AddRegionRequest) -> ListRegionsResponse = add_region;
        list_regions(ListRegionsRequest) -> ListRegionsResponse = list_regions;
        remove_regions(RemoveRegionsRequest) -> ListRegionsResponse = remove_regions;
    }
}

adapt! {
    v1::clicks_server::Clicks {
        get_stats(StatsRequest) -> Stats = stats;
        send_edge_log(EdgeLog) -> EdgeLogResult = accept_edge_log;
    }
}

adapt! {
    v1::events_server::Events {
        create_webhook(CreateWebhookRequest) -> Webhook = create_webhook;
        list_webhooks(ListWebhooksRequest) -> ListWebhooksResponse = list_webhooks;
        remove_webhook(RemoveWebhookRequest) -> Webhook = remove_webhook;
        enable_webhook(EnableWebhookRequest) -> Webhook = enable_webhook;
        list_failed_events(ListFailedEventsRequest) -> ListFailedEventsResponse = list_failed_events;
        resend_events(ResendEventsRequest) -> ResendEventsResponse = resend_events;
    }

    type WatchEventsStream = BoxStream<'static, Result<v1::WatchEventsResponse, Status>>;

    async fn watch_events(
        &self,
        request: Request<v1::WatchEventsRequest>,
    ) -> Reply<Self::WatchEventsStream> {
        let (caller, request) = open(request)?;
        let answers = self.0.watch_events(&caller, request).await?;
        Ok(ReceiverStream::new(answers).err_into().boxed().into())
    }
}
