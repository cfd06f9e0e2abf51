//! TLS on the node, the API and the feed, and the refusal to send keys without it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::*;

fn https(authority: &Authority, flags: &[&str]) -> Server {
    let up = Server::up(
        &[&["--tls-listen", ANY_PORT, "--tls-certificates", &authority.path("tls")], flags]
            .concat(),
    );
    up.api().create_numbered(0..1);
    up
}

fn redirects(up: &Server, authority: &Authority, name: &str) -> bool {
    let stream = TcpStream::connect(up.address("tls_listen")).unwrap();
    exchange(authority.secure(stream, name), get("/n0")).contains(&target(0))
}

#[test]
fn a_certificate_is_chosen_by_name_and_a_new_one_needs_no_restart() {
    let (first, second) = (Authority::new(), Authority::new());
    let up = https(&first, &[]);
    assert!(!redirects(&up, &first, "a.example") && up.log().contains("no certificate yet"));
    let a = first.issue("a.pem", "a.example");
    first.issue("b.pem", "*.B.example");
    fs::write(first.path("tls/expired.pem"), first.pair("a.example", 2020).concat()).unwrap();
    fs::create_dir(first.path("tls/c")).unwrap();
    for (name, text) in ["fullchain", "privkey"].iter().zip(first.pair("c.example", 2200)) {
        fs::write(first.path(&format!("tls/c/{name}.pem")), text).unwrap();
    }
    let names = ["c.example", "a.example", "X.b.example", "b.example", "x.x.b.example"];
    eventually("each name has its own", || {
        names.map(|name| redirects(&up, &first, name)) == [true, true, true, false, false]
    });
    assert_eq!(up.metric("tls_expiry_timestamp_seconds"), 1_577_836_800);

    let chain = first.path("tls/c/fullchain.pem");
    fs::rename(&chain, first.path("away")).unwrap();
    eventually("it misses the chain", || up.metric("tls_faults") == 1);
    assert!(redirects(&up, &first, "c.example"));
    fs::rename(first.path("away"), chain).unwrap();

    // Half of a renewal, and then all of it.
    let [certificate, key] = second.pair("a.example", 2200);
    fs::write(&a, certificate.clone() + &second.pair("a.example", 2200)[1]).unwrap();
    eventually("it says what is wrong", || {
        up.log().contains("its key is not that of its first certificate")
    });
    eventually("it counts that", || up.metric("tls_faults") == 1);
    assert!(redirects(&up, &first, "a.example"));
    fs::write(&a, certificate + &key).unwrap();
    eventually("the renewal is served", || redirects(&up, &second, "a.example"));
    assert_eq!(up.metric("tls_faults"), 0);
}

#[test]
fn under_tls_both_drivers_answer_in_order_from_disk_and_tell_whoever_comes_without_it() {
    let authority = Authority::new();
    authority.issue("a.pem", "a.example");
    for io in ["auto", "epoll"] {
        let up = https(
            &authority,
            &[
                "--io",
                io,
                "--memory",
                "0",
                "--snapshot-overlay",
                "16KiB",
                "--http-head-timeout",
                "5s",
            ],
        );
        up.api().create_numbered(1..500);
        eventually("it has them all", || {
            (1..500).all(|n| up.visit(&format!("/n{n}")).status == 302)
        });
        eventually("links are read from disk", || {
            up.redirects(0..10) == 10 && up.metric("node_disk_reads_total") > 0
        });
        let connect = || TcpStream::connect(up.address("tls_listen")).unwrap();
        let mut slow = authority.secure(connect(), "a.example");
        slow.write_all(b"GET /n0 HT").unwrap();

        let pipeline =
            String::from_iter((0..500).map(|n| format!("GET /n{n} HTTP/1.1\r\nHost: h\r\n\r\n")));
        let answers = exchange(authority.secure(connect(), "a.example"), pipeline + &get("/n500"));
        let locations = answers.lines().filter_map(|line| line.strip_prefix("Location: "));
        assert!(locations.eq((0..500).map(target)) && answers.contains(" 404 "), "{answers:.300}");

        let mut leaving = authority.secure(connect(), "a.example");
        leaving.write_all(b"GET /n1 HTTP/1.1\r\nHost: h\r\n\r\n").unwrap();
        leaving.conn.send_close_notify();
        assert!(exchange(leaving, "").contains(&target(1)));

        assert!(exchange(connect(), get("/n0")).contains("This port speaks HTTPS"));
        let (mut garbled, mut alert) = (connect(), Vec::new());
        garbled
            .write_all(&[0x16, 3, 1, 0, 4, 9, 0, 0, 0])
            .and_then(|()| garbled.read_to_end(&mut alert))
            .unwrap();
        assert_eq!((alert[0], up.metric("node_tls_failures_total")), (0x15, 1));
        assert!(exchange(slow, "").starts_with("HTTP/1.1 408 "));
    }
}

#[test]
fn clients_and_nodes_reach_a_control_plane_under_tls_and_only_one_that_is_trusted() {
    let (authority, stranger, address) = (Authority::new(), Authority::new(), own_address());
    let host = address.trim_end_matches(":0");
    authority.issue("api.pem", host);
    let control = Server::control(&[
        "--api-listen",
        &address,
        "--api-tls",
        "--tls-certificates",
        &authority.path("tls"),
    ]);
    let (url, ca_file) = (control.api().url.replace("http", "https"), authority.path("ca.pem"));
    let key_file = control.data().join("admin.key").display().to_string();
    let flags = ["--control", &url, "--key-file", &key_file, "--ca-file", &ca_file];
    let node = Server::start(tempfile::tempdir().unwrap(), "node", &flags).ready();

    let create = |ca_file: &str| {
        control.ask(&[
            "link",
            "create",
            "tel:1",
            "--slug",
            "a",
            "--api",
            &url,
            "--ca-file",
            ca_file,
        ])
    };
    let (status, _, error) = create(&stranger.path("ca.pem"));
    assert!(status == 1 && error.contains("invalid peer certificate"), "{error}");
    assert!(error.contains("--ca-file"), "{error}");
    assert!(create(&key_file).2.contains("holds no certificate"));
    assert_eq!((create(&ca_file).0, node.leads("/a")), (0, "302 tel:1".into()));
    eventually("the click arrives", || node.metric("clicks_shipped_batches_total") == 1);
    let stream = TcpStream::connect(control.address("api")).unwrap();
    assert!(
        exchange(authority.secure(stream, host), get("/v1/links")).starts_with("HTTP/1.1 401 ")
    );
    // This machine's own clients need none.
    control.api().create(json!({"url": "tel:2"}));
}

#[test]
fn a_stop_waits_for_a_handshake_that_has_begun() {
    let authority = Authority::new();
    authority.issue("a.pem", "a.example");
    for (io, port, answer) in
        [("auto", "tls_listen", 302), ("epoll", "tls_listen", 302), ("auto", "api", 404)]
    {
        let up = https(&authority, &["--io", io, "--api-tls"]);
        let mut far = authority.secure(TcpStream::connect(up.address(port)).unwrap(), "a.example");
        far.conn.write_tls(&mut far.sock).and_then(|_| far.sock.peek(&mut [0])).unwrap();
        up.signal(rustix::process::Signal::TERM);
        eventually("it accepts no more", || TcpStream::connect(up.address(port)).is_err());
        std::thread::sleep(std::time::Duration::from_millis(300));
        let said = exchange(far, get("/n0"));
        assert!(said.starts_with(&format!("HTTP/1.1 {answer} ")), "{io}: {said}");
    }
}

#[test]
fn no_key_or_password_crosses_a_network_in_the_clear_unless_a_flag_says_so() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("secret"), "sesame").unwrap();
    // Checking connects to nothing.
    let check =
        |flags: &str| run(atalho(home.path()).args(["config", "check"]).args(flags.split(' ')));
    for flags in [
        "--api-listen 0.0.0.0:8081",
        "--api-listen [::]:8081 --for control",
        "--control http://192.0.2.1:8081 --key-file secret",
        "--control http://192.0.2.1:8081 --for up",
        "--store cql://127.0.0.1:9042/a --cql-user u --cql-password-file secret",
        "--kafka-brokers 127.0.0.1:9092 --kafka-user u --kafka-password-file secret",
        "--scan-url http://192.0.2.1/ --scan-token-file secret",
        "--edge-profile fastly --edge-purge-ids a --edge-token-file secret --edge-api-url http://192.0.2.1/",
    ] {
        let (status, _, error) = check(flags);
        assert!(
            status == 1 && error.contains("in the clear") && error.contains("--allow-plaintext"),
            "{flags}: {error}"
        );
        assert_eq!(check(&format!("{flags} --allow-plaintext")).0, 0, "{flags}");
    }
    fs::write(home.path().join("allow.toml"), "allow_plaintext = true").unwrap();
    assert_eq!(check("--api-listen 0.0.0.0:8081 --config allow.toml").0, 0);
    assert_eq!(check("--api-listen [::1]:8081").0, 0);
    assert!(check("--api-tls").2.contains("api_tls needs tls.certificates"));
}
