//! The service as `atalho.v1.Links`.

use std::sync::Arc;

use atalho_protocol::v1::{self, links_server};
use tonic::{Request, Response, Status};

use crate::keys::Caller;
use crate::links::Links;

pub(super) struct Adapter(pub(super) Arc<Links>);

pub(super) type Reply<T> = Result<Response<T>, Status>;

pub(super) fn open<T>(request: Request<T>) -> Result<(Caller, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::unauthenticated("no key was checked"))?, message))
}

#[tonic::async_trait]
impl links_server::Links for Adapter {
    async fn create_link(&self, request: Request<v1::CreateLinkRequest>) -> Reply<v1::Link> {
        let (caller, request) = open(request)?;
        Ok(self.0.create(&caller, request).await?.into())
    }

    async fn batch_create_links(
        &self,
        request: Request<v1::BatchCreateLinksRequest>,
    ) -> Reply<v1::BatchCreateLinksResponse> {
        let (caller, request) = open(request)?;
        Ok(self
            .0
            .create_batch(&caller, request.links.into_iter().map(Ok), request.idempotency_key)
            .await?
            .into())
    }

    async fn get_link(&self, request: Request<v1::LinkRequest>) -> Reply<v1::Link> {
        let (caller, request) = open(request)?;
        Ok(self.0.get(&caller, request).await?.into())
    }

    async fn list_links(
        &self,
        request: Request<v1::ListLinksRequest>,
    ) -> Reply<v1::ListLinksResponse> {
        let (caller, request) = open(request)?;
        Ok(self.0.list(&caller, request).await?.into())
    }

    async fn update_link(&self, request: Request<v1::UpdateLinkRequest>) -> Reply<v1::Link> {
        let (caller, request) = open(request)?;
        Ok(self.0.update(&caller, request).await?.into())
    }

    async fn delete_link(&self, request: Request<v1::LinkRequest>) -> Reply<v1::Link> {
        let (caller, request) = open(request)?;
        Ok(self.0.delete(&caller, request).await?.into())
    }

    async fn restore_link(&self, request: Request<v1::LinkRequest>) -> Reply<v1::Link> {
        let (caller, request) = open(request)?;
        Ok(self.0.restore(&caller, request).await?.into())
    }
}
