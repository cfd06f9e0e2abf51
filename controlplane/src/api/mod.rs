//! REST and gRPC on one port. Both adapters only translate: every rule is in the service.

mod cluster;
mod grpc;
mod rest;
mod server;

use std::sync::Arc;

use atalho_protocol::v1::cluster_server::ClusterServer;
use atalho_protocol::v1::feed_server::FeedServer;
use atalho_protocol::v1::links_server::LinksServer;
use atalho_protocol::{DESCRIPTORS, MESSAGE_BYTES_MAX};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use tonic::service::Routes;

use crate::error::{ApiError, Code};
use crate::feed::Feed;
use crate::keys::Keys;
use crate::links::Links;
use crate::metrics::Metrics;
pub(crate) use server::serve;

/// Calls under way, which bounds the reads that wait for the store. Past it, calls get 503.
const CALLS_MAX: usize = 4096;

struct Gate {
    keys: Arc<Keys>,
    room: Semaphore,
    metrics: Arc<Metrics>,
}

pub(crate) async fn router(links: Arc<Links>, feed: Feed, keys: Arc<Keys>) -> Router {
    let metrics = links.instance.metrics.clone();
    let service =
        LinksServer::new(grpc::Adapter(links.clone())).max_decoding_message_size(MESSAGE_BYTES_MAX);
    let grpc = Routes::new(service)
        .add_service(ClusterServer::new(cluster::Adapter(links.clone())))
        .add_service(FeedServer::new(feed))
        .into_axum_router()
        .reset_fallback();
    let (rest, description) = rest::router(links);
    let gate = Arc::new(Gate { keys, room: Semaphore::new(CALLS_MAX), metrics });
    let guarded = grpc.merge(rest).route_layer(from_fn_with_state(gate, admit));

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<LinksServer<grpc::Adapter>>().await;
    reporter.set_serving::<ClusterServer<cluster::Adapter>>().await;
    reporter.set_serving::<FeedServer<Feed>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    const COMPILED: &str = "the descriptors were compiled with this program";
    let open = Routes::new(health)
        .add_service(reflection().build_v1().expect(COMPILED))
        .add_service(reflection().build_v1alpha().expect(COMPILED));

    guarded
        .merge(open.into_axum_router().reset_fallback())
        .merge(description)
        .fallback(unknown_route)
}

/// Runs before a body is read, so that nobody without a key can make us buffer one.
async fn admit(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let Ok(_place) = gate.room.try_acquire() else {
        gate.metrics.overflow("calls");
        return refuse(&request, Code::Unavailable.because("too many calls are under way"));
    };
    let header = request.headers().get(AUTHORIZATION).cloned();
    match gate.keys.authenticate(header.as_ref().map(|value| value.as_bytes())).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(error) => refuse(&request, error),
    }
}

async fn unknown_route(request: Request) -> Response {
    if is_grpc(&request) {
        return tonic::Status::unimplemented("there is no such service").into_http();
    }
    refuse(&request, Code::NotFound.because("there is no such route; /openapi.json lists them"))
}

fn refuse(request: &Request, error: ApiError) -> Response {
    if is_grpc(request) { tonic::Status::from(error).into_http() } else { error.into_response() }
}

fn is_grpc(request: &Request) -> bool {
    request
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}
