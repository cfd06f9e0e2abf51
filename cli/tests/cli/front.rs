//! The PROXY protocol, IPv6, and what is logged.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::*;

fn logged(up: &Server, count: usize) -> Vec<Value> {
    let read = || fs::read_to_string(up.home.path().join("access.log")).unwrap_or_default();
    eventually("the lines are written", || read().matches('\n').count() >= count);
    read().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_proxy_must_name_its_client_and_nobody_else_may() {
    let authority = Authority::new();
    authority.issue("a.pem", "a.example");
    for io in ["auto", "epoll"] {
        let flags = format!(
            "--io {io} --listen [::1]:0 --tls-listen [::1]:0 --http-proxy-protocol-from ::1 --access-log-file access.log \
             --access-log-one-in 1 --tls-certificates {}",
            authority.path("tls")
        );
        let up = Server::up(&Vec::from_iter(flags.split(' ')));
        up.api().create_numbered(0..1);
        let connect = |port| TcpStream::connect(up.address(port)).unwrap();
        let answer = exchange(
            connect("listen"),
            format!("PROXY TCP4 192.0.2.77 192.0.2.1 1 80\r\n{}", get("/n0")),
        );
        assert!(answer.contains(&target(0)), "{answer}");
        assert_eq!(logged(&up, 1)[0]["network"], "192.0.2.0/24");

        let mut stream = connect("tls_listen");
        stream.set_nodelay(true).unwrap();
        let header =
            [&b"\r\n\r\n\0\r\nQUIT\n\x21\x21\0\x24\x20\x01\x0d\xb8"[..], &[7; 32]].concat();
        header.iter().for_each(|byte| stream.write_all(&[*byte]).unwrap());
        assert!(exchange(authority.secure(stream, "a.example"), get("/n0")).contains(&target(0)));
        assert_eq!(logged(&up, 2)[1]["network"], "2001:db8:707::/48");

        assert!(exchange(connect("listen"), get("/n0")).contains("must begin with a PROXY header"));
        assert_eq!(up.metric("node_bad_proxy_headers_total"), 1);
    }
    let up = Server::up(&["--http-proxy-protocol-from", "192.0.2.0/24"]);
    let stream = TcpStream::connect(up.address("listen")).unwrap();
    assert!(
        exchange(stream, format!("PROXY UNKNOWN\r\n{}", get("/a"))).starts_with("HTTP/1.1 400 ")
    );
}

#[test]
fn the_access_log_takes_its_share_as_text_and_follows_a_rotation() {
    let mut up = Server::up(&[
        "--threads",
        "1",
        "--access-log-file",
        "access.log",
        "--access-log-one-in",
        "3",
    ]);
    let visit = || drop(up.visit_with("/a%0A?secret", &[("User-Agent", "\"}\\")]));
    (0..7).for_each(|_| visit());
    let mut lines = logged(&up, 2);
    assert!(lines[0].as_object_mut().unwrap().remove("time").is_some() && lines.len() == 2);
    let host = up.address("listen").to_string();
    let line = json!({"network": "127.0.0.0/24", "method": "GET", "host": host, "path": "/a%0A", "status": 404, "user_agent": "\"}\\"});
    assert_eq!(lines[0], line);
    fs::remove_file(up.home.path().join("access.log")).unwrap();
    (0..2).for_each(|_| visit());
    assert_eq!(up.metric("node_answer_seconds_count"), 9);
    assert_eq!(
        (up.visit("/-/ready").status, up.metric(r#"node_responses_total{status="200"}"#)),
        (200, 0)
    );
    assert!(up.terminate().success() && logged(&up, 1).len() == 1);
}

#[test]
fn the_log_is_json_and_holds_no_key_even_one_given_in_the_wrong_place() {
    let misplaced = format!("atalho_{}_{}", "a".repeat(16), "b".repeat(40));
    let up =
        Server::up(&["--log-format", "json", "--log-level", "trace", "--deny-file", &misplaced]);
    fs::write(up.home.path().join(&misplaced), "host a.example").unwrap();
    let admin = up.api();
    let node = up.node(&["--log-format", "json", "--log-level", "trace"]).ready();
    let editor = admin.acting_as("acme", "editor");
    let session =
        editor.send("POST /v1/sessions", json!({})).json["token"].as_str().unwrap().to_owned();
    for key in [&editor.key, &session, &misplaced] {
        Api { key: key.clone(), ..admin.clone() }.send("POST /v1/links", json!({"url": "tel:1"}));
    }
    eventually("it names the file", || up.log().contains("read atalho_…"));
    let error = up.ask(&["status", "--key-file", &admin.key]).2;
    assert!(error.contains("cannot read the key in atalho_…"), "{error}");
    fs::write(up.home.path().join("a.toml"), format!("key = {}", admin.key)).unwrap();
    let (status, _, error) = up.ask(&["status", "--config", "a.toml"]);
    assert!(status == 2 && error.contains("key = atalho_…"), "{error}");
    let log = up.log() + &node.log();
    assert!(
        log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string())
    );
    for secret in [admin.key, editor.key, session, misplaced, up.tell("sign-in")] {
        assert!(!log.contains(&secret[secret.len() - 16..]), "{log}");
    }
}
