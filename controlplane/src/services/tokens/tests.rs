//! A generator that starts over, which nothing outside this process can bring about.

use std::sync::atomic::Ordering::Relaxed;

use atalho_model::{Caller, Code, Role};
use atalho_protocol::v1;
use atalho_store::Process;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::settings::Settings;

#[tokio::test]
async fn a_generator_that_repeats_itself_is_stopped_and_the_pool_stands_in_if_it_may() {
    for pool_stands_in in [false, true] {
        let adjust = |settings: &mut Settings| settings.pool_stands_in = pool_stands_in;
        let (core, _folder) = crate::fixture::start(Process::real(), adjust).await;
        let (tokens, metrics) = (&core.services.tokens, &core.handles.metrics);
        let admin = Caller::internal("admin", Role::Admin);
        tokens.keys_taken.store(0, Relaxed);
        let create = async |slug: Option<&str>, once: Option<&str>| {
            let link = Some(v1::NewLink {
                url: "tel:1".into(),
                slug: slug.map(String::from),
                ..Default::default()
            });
            let request = v1::CreateLinkRequest { link, idempotency_key: once.map(String::from) };
            core.services
                .link_creator
                .create(&admin, request)
                .await
                .map(drop)
                .map_err(|refusal| refusal.code)
        };
        tokens
            .fill_pool(&admin, v1::FillPoolRequest { domain: String::new(), count: 1 })
            .await
            .unwrap();

        let start_over = || *tokens.generator.lock() = StdRng::seed_from_u64(1);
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
