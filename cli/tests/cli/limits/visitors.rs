//! What a node takes from a visitor.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::*;

#[test]
fn a_request_is_refused_at_the_byte_that_passes_a_limit() {
    let line = |bytes| padded("GET /n0?", bytes, " HTTP/1.1") + "\r\nHost: h\r\n\r\n";
    let head = |bytes| padded("GET /n0 HTTP/1.1\r\nHost: h\r\nA: ", bytes, "\r\n\r\n");
    // Each with how much of its end is never sent.
    let cases: [(_, OfSize, _); 3] = [
        ("Request line", line, "\r\nHost: h\r\n\r\n".len()),
        ("Request head", head, 1),
        ("Request headers", |count| with_headers("/n0", count), "\r\n".len()),
    ];
    for io in drivers() {
        let up = Server::up(&["--io", io, "--http-head-timeout", "1h"]);
        up.api().create_numbered(0..1);
        for (name, request, withheld) in cases {
            let (limit, node) = (limit(name), up.address("listen"));
            let past = request(limit.value() + 1);
            let (status, page) = answer_to(node, &past[..past.len() - withheld]);
            assert_eq!(status, limit.status(), "{name}");
            limit.is_named_in(page.rsplit("<title>").next().unwrap().split('<').next().unwrap());
            assert_eq!(answer_to(node, request(limit.value())).0, 302, "{name}");
        }
        assert_eq!(up.metric("clicks_total"), 3);
    }
}

#[test]
fn a_proxy_header_has_room_for_extensions_and_no_more() {
    let up = Server::up(&["--http-proxy-protocol-from", "127.0.0.0/8"]);
    let status = |bytes: usize| {
        let length = |before: usize| u16::try_from(bytes - before).unwrap().to_be_bytes();
        let version_2_over_ipv4 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11";
        let addresses = [1; 12];
        let padding = [4];
        let mut header =
            [&version_2_over_ipv4[..], &length(16), &addresses, &padding, &length(31)].concat();
        header.resize(bytes, 0);
        answer_to(up.address("listen"), [header, get("/-/ready").into()].concat()).0
    };
    let limit = limit("PROXY header");
    assert_eq!([status(limit.value()), status(limit.value() + 1)], [200, limit.status()]);
}

#[test]
fn only_so_many_connections_past_the_limit_are_told_why() {
    let told = limit("Connections being told that").value();
    let up =
        Server::up(&["--threads", "1", "--http-max-connections", "1", "--http-head-timeout", "1h"]);
    // They arrive together, so that none has lingered its time out before the last is accepted.
    up.signal(Signal::STOP);
    let all =
        Vec::from_iter((0..told + 2).map(|_| TcpStream::connect(up.address("listen")).unwrap()));
    up.signal(Signal::CONT);
    let answers = Vec::from_iter(all[1..].iter().map(|stream| exchange(stream, "")));
    assert!(answers[..told].iter().all(|answer| answer.contains("too many connections")));
    assert_eq!(answers[told], "");
    assert_eq!(up.metric("node_refused_connections_total"), told as u64 + 1);
}

#[test]
fn a_thread_holds_only_so_many_floods() {
    let held = limit("Connections of a thread that send far more than they read").value();
    for io in drivers().iter().filter(|&&io| io == "uring") {
        let up = Server::up(&["--io", io, "--threads", "1", "--http-head-timeout", "1h"]);
        up.api().create(json!({"slug": "a", "url": padded("https://example.com/", 8000, "")}));
        let requests = "GET /a HTTP/1.1\r\nHost: h\r\n\r\n".repeat(20_000);
        let mut floods = Vec::new();
        // How much of one arrives in a single turn is up to the kernel, so not each is a flood.
        while up.metric("node_dropped_floods_total") == 0 {
            assert!(floods.len() < 10 * held, "none was dropped");
            up.signal(Signal::STOP);
            let mut flood = TcpStream::connect(up.address("listen")).unwrap();
            flood.set_nonblocking(true).unwrap();
            assert_ne!(flood.write(requests.as_bytes()).unwrap(), 0);
            up.signal(Signal::CONT);
            flood.set_nonblocking(false).unwrap();
            drop(flood.read(&mut [0]));
            floods.push(flood);
        }
        assert!(floods.len() > held, "{}", floods.len());
        assert_eq!(up.visit("/a").status, 302);
    }
}
