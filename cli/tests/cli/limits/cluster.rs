//! What an admin may add to a cluster.

use serde_json::json;

use super::*;
use crate::harness::*;

fn host(bytes: usize) -> String {
    let labels = (text(49) + ".").repeat(5);
    padded(&labels, bytes, "")
}

#[test]
fn domains_webhooks_keys_and_regions_have_their_limits() {
    let control = Server::control(&[]);
    let api = control.api();

    let name = limit("Host name");
    name.holds("name", |n| api.send("POST /v1/domains", json!({"name": host(n)})));
    name.holds("host", |n| api.call(&format!("POST /v1/hosts/{}/block", host(n))));

    let domain = limit("A domain, with its pages and files, as JSON");
    let with_page =
        |bytes| api.send("PATCH /v1/domains/default", json!({"gone_page": text(bytes)}));
    // A refusal tells how large the domain would be, and so what it takes beside its page.
    let refusal = with_page(domain.value()).text;
    let size = refusal.split(' ').find_map(|word| word.parse::<usize>().ok()).unwrap();
    domain.holds("domain", |n| with_page(n - (size - domain.value())));

    // They are owed only events that never come, so nothing is posted.
    let webhook =
        |url| api.send("POST /v1/webhooks", json!({"url": url, "types": ["link.erased"]}));
    limit("Webhook's URL").holds("url", |n| webhook(padded("http://127.0.0.1:9/", n, "")));
    let webhooks = limit("Webhooks");
    (1..webhooks.value()).for_each(|_| drop(webhook("http://127.0.0.1:9/".into()).expect(201)));
    webhooks.refuses(webhook("http://127.0.0.1:9/".into()), "webhooks");
    assert_eq!(api.column("/v1/webhooks", "webhooks", "id").len(), webhooks.value());

    let rates = limit("What those two may be set to");
    let key = |rate| {
        api.send("POST /v1/keys", json!({"owner": "a", "role": "viewer", "rate_per_second": rate}))
    };
    for (at, past) in rates.figures.iter().zip([0.999, 1.001]) {
        rates.refuses(key(at * past), "rate_per_second");
        key(*at).expect(201);
    }

    let region = |name| api.send("POST /v1/regions", json!({"name": name}));
    limit("Region's name").holds("letters", |n| region(text(n)));
    let regions = limit("Regions");
    (2..regions.value()).for_each(|n| drop(region(text(n)).expect(200)));
    regions.refuses(region("last".into()), "regions");
    assert_eq!(control.regions().len(), regions.value());
}
