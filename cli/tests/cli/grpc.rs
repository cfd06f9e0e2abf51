use atalho_protocol::v1::{self, feed_client::FeedClient, links_client::LinksClient};
use atalho_protocol::{CODE_TRAILER, connect_lazily};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
};

use crate::harness::*;

#[tokio::test]
async fn grpc_and_rest_are_one_service_on_one_port() {
    let up = Server::up(&[]);
    let mut links = LinksClient::new(connect_lazily(&up.api().url, &up.api().key).unwrap());
    let new = v1::NewLink {
        url: "tel:1".into(),
        slug: Some("a".into()),
        metadata: Some(r#"{"b": 1}"#.into()),
        ..Default::default()
    };
    let batch = v1::BatchCreateLinksRequest { links: vec![new.clone(); 2], idempotency_key: None };
    let results = links.batch_create_links(batch).await.unwrap().into_inner().results;
    assert_eq!(
        serde_json::to_value(&results[0].link).unwrap(),
        up.api().call("GET /v1/links/a").json
    );
    assert_eq!(results[1].error.as_ref().unwrap().status, 409);

    let flood = v1::BatchCreateLinksRequest {
        links: vec![Default::default(); 70_000],
        idempotency_key: None,
    };
    assert_eq!(
        links.batch_create_links(flood).await.unwrap_err().message(),
        "the message has over 65536 fields"
    );

    let bad = v1::NewLink { metadata: Some("[]".into()), ..new.clone() };
    for (link, code, name) in [
        (Some(new), Code::AlreadyExists, "slug_taken"),
        (Some(bad), Code::InvalidArgument, "invalid_input"),
        (None, Code::InvalidArgument, "invalid_input"),
    ] {
        let status = links
            .create_link(v1::CreateLinkRequest { link, idempotency_key: None })
            .await
            .unwrap_err();
        assert_eq!(
            (status.code(), status.metadata().get(CODE_TRAILER).unwrap().to_str().unwrap()),
            (code, name)
        );
    }
}

#[tokio::test]
async fn without_a_key_there_is_health_and_reflection_and_no_more() {
    let control = Server::control(&[]);
    let channel = connect_lazily(&control.api().url, "wrong").unwrap();
    let listed =
        LinksClient::new(channel.clone()).list_links(v1::ListLinksRequest::default()).await;
    let described = FeedClient::new(channel.clone()).describe(v1::DescribeRequest::default()).await;
    assert_eq!(
        [listed.unwrap_err().code(), described.unwrap_err().code()],
        [Code::Unauthenticated; 2]
    );

    let health = HealthClient::new(channel.clone())
        .check(HealthCheckRequest { service: "atalho.v1.Links".into() })
        .await;
    assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
    let question = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let answers = ServerReflectionClient::new(channel)
        .server_reflection_info(tokio_stream::once(question))
        .await;
    assert!(
        format!("{:?}", answers.unwrap().into_inner().message().await).contains("atalho.v1.Links")
    );
}

#[tokio::test]
async fn no_metadata_that_grpc_takes_can_break_a_rest_answer() {
    let up = Server::up(&[]);
    let mut links = LinksClient::new(connect_lazily(&up.api().url, &up.api().key).unwrap());
    // These keys mean something to serde_json.
    for key in ["$serde_json::private::RawValue", "$serde_json::private::Number", "\\ud800"] {
        for metadata in [format!(r#"{{"{key}":"x"}}"#), format!(r#"{{"a":{{"{key}":"1"}}}}"#)] {
            let link = Some(v1::NewLink {
                url: "tel:1".into(),
                metadata: Some(metadata),
                ..Default::default()
            });
            let created =
                links.create_link(v1::CreateLinkRequest { link, idempotency_key: None }).await;
            assert!(created.err().is_none_or(|status| status.code() == Code::InvalidArgument));
            assert_eq!(up.api().call("GET /v1/links").status, 200);
        }
    }
}
