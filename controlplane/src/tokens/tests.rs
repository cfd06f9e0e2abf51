//! A generator that starts over, which nothing outside this process can bring about.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use atalho_model::{Caller, Code, Role};
use atalho_protocol::v1;
use atalho_store::{Db, Process};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::instance::Instance;
use crate::metrics::Metrics;
use crate::peer::Grpc;
use crate::schema::join_cluster;
use crate::service::Service;
use crate::settings::Settings;

#[tokio::test]
async fn a_generator_that_repeats_itself_is_stopped_and_the_pool_stands_in_if_it_may() {
    for pool_stands_in in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let store = atalho_store_sqlite::Sqlite::open(&folder.path().join("db")).unwrap();
        let db = Db::new(Arc::new(store), Process::real());
        let settings =
            Settings { pool_stands_in, ..Settings::plain("here", "http://h".parse().unwrap()) };
        let cluster = join_cluster(&db, &settings).await.unwrap();
        let network = Box::new(Grpc(cluster.peer_identity.clone()));
        let metrics = Arc::new(Metrics::register(&mut Default::default()));
        let instance =
            Instance::start(settings, db, cluster, (network, String::new()), metrics.clone());
        let service = Service::start(instance.await.unwrap());
        let admin = Caller::internal("admin", Role::Admin);
        service.instance.keys_taken.store(0, Relaxed);
        let create = async |slug: Option<&str>, once: Option<&str>| {
            let link = Some(v1::NewLink {
                url: "tel:1".into(),
                slug: slug.map(String::from),
                ..Default::default()
            });
            let request = v1::CreateLinkRequest { link, idempotency_key: once.map(String::from) };
            service.create(&admin, request).await.map(drop).map_err(|refusal| refusal.code)
        };
        service
            .fill_pool(&admin, v1::FillPoolRequest { domain: String::new(), count: 1 })
            .await
            .unwrap();

        let start_over = || *service.tokens.generator.lock() = StdRng::seed_from_u64(1);
        start_over();
        for number in 0..20 {
            create(None, Some(&number.to_string())).await.unwrap();
        }
        start_over();
        let refused = Err(Code::Unavailable);
        assert_eq!(create(None, None).await, if pool_stands_in { Ok(()) } else { refused });
        assert_eq!((create(None, None).await, metrics.token_guard_trips.get()), (refused, 1));
        assert_eq!(
            [create(Some("chosen"), None).await, create(None, Some("0")).await],
            [Ok(()); 2]
        );
    }
}
