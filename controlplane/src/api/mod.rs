//! REST and gRPC on one port. Both adapters only translate: every rule is in the service.

mod console;
mod gate;
mod grpc;
mod rest;
mod server;

use std::sync::Arc;

use atalho_protocol::v1::{
    clicks_server, cluster_server, domains_server, events_server, feed_server, imports_server,
    links_server, moderation_server, owners_server,
};
use atalho_protocol::{DESCRIPTORS, MESSAGE_BYTES_MAX};
use axum::Router;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use tonic::service::Routes;
use tonic_health::ServingStatus;

use crate::error::{ApiError, Code};
use crate::feed::Feed;
use crate::service::Service;
pub(crate) use gate::Gate;
pub(crate) use grpc::open;
pub(crate) use server::{LAST_CALL, Tls, serve};

pub(crate) async fn router(service: Arc<Service>, feed: Feed, gate: Gate) -> Router {
    let adapter = || grpc::Adapter(service.clone());
    let links =
        links_server::LinksServer::new(adapter()).max_decoding_message_size(MESSAGE_BYTES_MAX);
    let grpc = Routes::new(links)
        .add_service(
            imports_server::ImportsServer::new(adapter())
                .max_decoding_message_size(MESSAGE_BYTES_MAX),
        )
        .add_service(owners_server::OwnersServer::new(adapter()))
        .add_service(domains_server::DomainsServer::new(adapter()))
        .add_service(moderation_server::ModerationServer::new(adapter()))
        .add_service(cluster_server::ClusterServer::new(adapter()))
        .add_service(events_server::EventsServer::new(adapter()))
        .add_service(
            clicks_server::ClicksServer::new(adapter())
                .max_decoding_message_size(MESSAGE_BYTES_MAX),
        )
        .add_service(
            feed_server::FeedServer::new(feed).max_decoding_message_size(MESSAGE_BYTES_MAX),
        )
        .into_axum_router()
        .reset_fallback();
    let (rest, description) = rest::router(service);
    let guarded = grpc.merge(rest).route_layer(from_fn_with_state(Arc::new(gate), gate::admit));

    let (reporter, health) = tonic_health::server::health_reporter();
    for name in [
        "Links",
        "Imports",
        "Owners",
        "Domains",
        "Moderation",
        "Clicks",
        "Events",
        "Cluster",
        "Feed",
    ] {
        reporter.set_service_status(format!("atalho.v1.{name}"), ServingStatus::Serving).await;
    }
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
        .merge(console::router())
        .fallback(unknown_route)
}

async fn unknown_route(request: Request) -> Response {
    if is_grpc(&request) {
        return tonic::Status::unimplemented("there is no such service").into_http();
    }
    refuse(false, Code::NotFound.because("there is no such route; /openapi.json lists them"))
}

fn refuse(as_grpc: bool, error: ApiError) -> Response {
    if as_grpc { tonic::Status::from(error).into_http() } else { error.into_response() }
}

fn is_grpc(request: &Request) -> bool {
    request
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}
