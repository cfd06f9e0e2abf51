//! Through a real Varnish that runs our VCL.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

struct Edge {
    _varnish: Testbed,
    url: String,
    folder: tempfile::TempDir,
}

fn free_url() -> String {
    format!("http://{}", TcpListener::bind(own_address()).unwrap().local_addr().unwrap())
}

impl Edge {
    fn start(url: String, nodes: &[Server]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let nodes = match nodes {
            [only] => vec![only.address("listen").port().to_string()],
            _ => Vec::from_iter(nodes.iter().map(|node| node.address("listen").to_string())),
        };
        let arguments = Vec::from_iter([&url[7..]].into_iter().chain(nodes.iter().map(|n| &**n)));
        let varnish = Testbed::script("varnish", folder.path(), &arguments);
        let is_ready = || {
            request("GET", format!("{url}/-/ready"), &[], "")
                .is_ok_and(|answer| answer.status == 200)
        };
        Self { _varnish: varnish.until(is_ready), url, folder }
    }

    /// The status, the target, and whether the cache answered. Every visitor has cookies.
    fn leads(&self, path: &str) -> String {
        let answer =
            request("GET", format!("{}{path}", self.url), &[("Cookie", "a=b")], "").unwrap();
        assert_eq!(answer.header("xkey"), "");
        format!(
            "{} {} {}",
            answer.status,
            answer.header("location"),
            if answer.header("x-varnish").contains(' ') { "hit" } else { "miss" }
        )
    }

    #[track_caller]
    fn comes_to(&self, path: &str, expected: &str) {
        eventually(&format!("{path} gives {expected}"), || self.leads(path).starts_with(expected));
    }
}

#[test]
#[ignore = "needs Varnish"]
fn every_change_reaches_every_copy_of_an_hour() {
    let url = free_url();
    let mut control = Server::control(&["--edge-purge-urls", &url]);
    let mut nodes = [control.node(&["--edge-ttl", "1h", "--edge-fresh-ttl", "1h"]).ready()];
    let (edge, api) = (Edge::start(url, &nodes), control.api());
    assert_eq!(edge.leads("/a"), "404  miss");
    for (slug, url, owner) in [
        ("a", "tel:1", "admin"),
        ("b", "tel:1", "admin"),
        ("c", "www.bad.example", "admin"),
        ("d", "tel:1", "acme"),
        ("e", "tel:1", "admin"),
    ] {
        api.create(json!({"slug": slug, "url": url, "owner": owner, "redirect": 308}));
    }
    let spellings = ["/a", "/a?utm=1", "/a/", "/%61."];
    for path in spellings.iter().chain(&["/b", "/c", "/d", "/e"]) {
        assert!(edge.leads(path).starts_with("308") && edge.leads(path).ends_with("hit"), "{path}");
    }
    api.send("PATCH /v1/links/a", json!({"url": "tel:2"})).expect(200);
    spellings.iter().for_each(|path| edge.comes_to(path, "308 tel:2"));
    for (route, path) in [("links/b", "/b"), ("hosts/bad.example", "/c"), ("owners/acme", "/d")] {
        assert!(edge.leads(path).ends_with("hit"));
        api.call(&format!("POST /v1/{route}/block")).expect(200);
        edge.comes_to(path, "410");
    }
    api.call("POST /v1/links/b/unblock").expect(200);
    assert_eq!(edge.leads("/b"), "308 tel:1 miss");

    // A change is acknowledged by a control plane that purges nothing, and is then killed.
    control.kill();
    let store = format!("sqlite://{}", control.data().join("atalho.db").display());
    let mut other = control
        .peer_at(&Site::default().with("ATALHO_API_LISTEN", &api.url[7..]), &["--store", &store])
        .ready();
    api.call("DELETE /v1/links/e").expect(204);
    other.kill();
    assert_eq!(edge.leads("/e"), "308 tel:1 hit");
    control.restart();
    edge.comes_to("/e", "410");

    let mut visitor = TcpStream::connect(&edge.url[7..]).unwrap();
    visitor
        .write_all(b"PURGE / HTTP/1.1\r\nHost: h\r\nxkey: a\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n")
        .unwrap();
    assert_eq!(BufReader::new(visitor).lines().next().unwrap().unwrap(), "HTTP/1.1 403 Forbidden");
    nodes[0].kill();
    assert_eq!(edge.leads("/other"), "503  miss");
}

#[test]
#[ignore = "needs Varnish"]
fn a_stale_copy_answers_only_while_the_nodes_fail_and_never_past_expiry() {
    let mut up = [Server::up(&["--edge-ttl", "1s"])];
    let edge = Edge::start(free_url(), &up);
    up[0].api().create(json!({"slug": "a", "url": "tel:1"}));
    edge.comes_to("/a", "302 tel:1 hit");
    edge.comes_to("/a", "302 tel:1 miss");
    up[0].api().create(json!({"slug": "brief", "url": "tel:1", "ttl": "4s"}));
    assert_eq!(edge.leads("/brief"), "302 tel:1 miss");
    up[0].kill();
    edge.comes_to("/brief", "503");
    assert_eq!(edge.leads("/a"), "302 tel:1 hit");
}

#[test]
#[ignore = "needs Varnish"]
fn no_visitor_is_failed_by_one_node_that_lags_hangs_or_dies() {
    const LINKS: usize = 160;
    let mut control = Server::control(&[]);
    // This node is left with a control plane that never comes back.
    let lagging = control.node(&[]).ready();
    control.kill();
    let store = format!("sqlite://{}", control.data().join("atalho.db").display());
    let heir = control.peer_at(&Site::default(), &["--store", &store]).ready();
    heir.api().create_numbered(0..LINKS);
    assert_eq!((lagging.leads("/n0"), lagging.is_ready()), ("404".into(), true));

    let node = || heir.node(&["--edge-ttl", "0s"]).ready();
    let serves_all = |edge: &Edge| {
        race(|racer| {
            for number in (racer..LINKS).step_by(16) {
                let expected = format!("302 {} miss", target(number));
                assert_eq!(edge.leads(&format!("/n{number}")), expected);
            }
        });
        assert_eq!(edge.leads("/other"), "404  miss");
    };
    let is_unsure = |node: &Server| {
        let url = node.url("listen") + "/other";
        let miss = request("GET", url, &[("Atalho-Edge", "varnish")], "").unwrap();
        !miss.header("atalho-unsure").is_empty()
    };
    let nodes = [lagging, node()];
    eventually("only one has a lease", || nodes.each_ref().map(is_unsure) == [true, false]);
    serves_all(&Edge::start(free_url(), &nodes));
    for signal in [Signal::STOP, Signal::KILL] {
        let nodes = [node(), node()];
        let edge = Edge::start(free_url(), &nodes);
        nodes[0].signal(signal);
        serves_all(&edge);
    }
}

/// `REQUESTS=1000000` makes it longer.
#[test]
#[ignore = "needs Varnish"]
fn every_request_counts_once_whoever_answers_it_and_though_the_control_plane_is_killed() {
    const LINKS: usize = 500;
    let requests = std::env::var("REQUESTS").map_or(30_000, |count| count.parse().unwrap());
    let mut control = Server::control(&[]);
    let api = control.api();
    let nodes = [(); 2].map(|()| control.node(&["--edge-ttl", "1s"]).ready());
    api.create_numbered(0..LINKS);
    let edge = Edge::start(free_url(), &nodes);
    let log = edge.folder.path().join("hits.log");
    let format = concat!(env!("CARGO_MANIFEST_DIR"), "/../ansible/roles/edge/files/atalho.ncsa");
    let is_logged = |path: &str| {
        edge.leads(path);
        std::fs::read_to_string(&log).is_ok_and(|text| text.contains(path))
    };
    let mut logger = Command::new("varnishncsa");
    logger
        .args(["-j", "-f", format, "-n"])
        .arg(edge.folder.path().join("varnish"))
        .arg("-w")
        .arg(&log);
    let logger = Testbed::start(&mut logger, &edge.folder.path().join("logger.log"))
        .until(|| is_logged("/begin"));

    let next = AtomicUsize::new(0);
    let visit = || {
        let mut stream = BufReader::new(TcpStream::connect(&edge.url[7..]).unwrap());
        while let number = next.fetch_add(1, SeqCst)
            && number < requests
        {
            let ask = |method| {
                format!(
                    "{method} /n{} HTTP/1.1\r\nHost: h\r\nUser-Agent: \"{}\"\r\n\r\n",
                    number % LINKS,
                    ["iPhone", "bot"][number / LINKS % 2]
                )
            };
            for method in ["HEAD", "GET"].into_iter().skip(usize::from(number % 7 != 0)) {
                stream.get_mut().write_all(ask(method).as_bytes()).unwrap();
                let head = Vec::from_iter(
                    (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
                );
                assert!(
                    head.contains(&format!("Location: {}", target(number % LINKS))),
                    "{head:?}"
                );
            }
        }
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(visit)));
        while next.load(SeqCst) < requests / 2 {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        control.restart();
        // The log is still growing, and is sent again below.
        assert!(
            control.ask(&["clicks", "send", log.to_str().unwrap()]).1.contains(" from the cache")
        );
    });
    logger.until(|| is_logged("/end")).terminate();
    println!("{}", control.tell(&format!("clicks send {}", log.display())));
    let by_nodes = nodes.each_ref().map(|node| node.metric("clicks_total"));
    assert!(
        by_nodes.iter().all(|&clicks| clicks > 0) && by_nodes.iter().sum::<u64>() < requests as u64,
        "{by_nodes:?}"
    );
    println!("the nodes answered {by_nodes:?}");
    api.stats_with("/v1/stats", [requests as u64 / 2; 2]);
    (0..LINKS).for_each(|number| {
        drop(
            api.stats_with(
                &format!("/v1/links/n{number}/stats"),
                [(requests / 2 / LINKS) as u64; 2],
            ),
        )
    });
}
