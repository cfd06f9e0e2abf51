//! Clients that trickle or stall, and a normal one that is served among them.

use std::fs;
use std::io::ErrorKind;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::net::{AddressFamily, SocketType, sockopt};
use serde_json::{Value, json};

use super::*;
use crate::harness::*;

const CROWD: usize = 10_000;
/// A normal client comes after each wave, which also keeps the listeners' queues from overflowing.
const WAVE: usize = 100;
const TARGET_BYTES: usize = 8000;
/// The head of a TLS record that announces 16 KiB, and of a ClientHello that fills it.
const PART_OF_A_HANDSHAKE: &[u8] = b"\x16\x03\x01\x40\x00\x01\x00\x3f\xfc\x03\x03";

/// One crowd at a time, so that the other tests in this process have descriptors left.
fn room_for_a_crowd() -> MutexGuard<'static, ()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let needed = limit("Open files below which those three shrink in proportion").value() as u64;
    let allowed = atalho_kernel::raise_open_files_limit();
    assert!(
        allowed >= needed,
        "the hard limit on open files is {allowed}, and this needs {needed}"
    );
    ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A way to be slow.
struct Manner {
    to: SocketAddr,
    /// What it sends at once. It never reads.
    opening: Vec<u8>,
    /// Whether it then adds a byte now and then.
    trickles: bool,
}

impl Manner {
    fn stalling(to: SocketAddr, opening: impl Into<Vec<u8>>) -> Self {
        Self { to, opening: opening.into(), trickles: false }
    }

    fn trickling(to: SocketAddr, opening: impl Into<Vec<u8>>) -> Self {
        Self { trickles: true, ..Self::stalling(to, opening) }
    }

    fn connect(&self) -> TcpStream {
        let flags = rustix::net::SocketFlags::CLOEXEC;
        let socket =
            rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None).unwrap();
        sockopt::set_socket_recv_buffer_size(&socket, 4096).unwrap();
        // A reset leaves no port in TIME_WAIT, where the next crowd would need it.
        sockopt::set_socket_linger(&socket, Some(Duration::ZERO)).unwrap();
        rustix::net::connect(&socket, &self.to).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(&self.opening).unwrap();
        stream
    }
}

/// Connects `count` clients, who take the manners in turn, and runs `normal` among them.
fn crowd(count: usize, manners: &[Manner], mut normal: impl FnMut()) -> Vec<TcpStream> {
    let mut all = Vec::new();
    while all.len() < count {
        all.extend(manners.iter().cycle().skip(all.len()).take(WAVE).map(Manner::connect));
        normal();
    }
    for _round in 0..3 {
        for (mut stream, _) in
            all.iter().zip(manners.iter().cycle()).filter(|(_, manner)| manner.trickles)
        {
            // The server may have closed it to make room.
            drop(stream.write(b"x"));
        }
        normal();
    }
    all
}

/// Only for one that is owed no answer.
fn is_open(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn a_node_serves_among(count: usize, io: &str) {
    let authority = Authority::new();
    authority.issue("a.pem", "a.example");
    let tls = ["--tls-listen", ANY_PORT, "--tls-certificates", &authority.path("tls")];
    // Nobody may leave by running out of time, however long this takes.
    let up = Server::up(&[&tls[..], &["--io", io, "--http-head-timeout", "1h"]].concat());
    let (plain, secure) = (up.address("listen"), up.address("tls_listen"));
    up.api().create_numbered(0..1);
    let url = padded("https://example.com/", TARGET_BYTES, "");
    up.api().create(json!({"slug": "long", "url": url, "redirect": 301}));

    let manners = [
        Manner::stalling(plain, ""),
        Manner::stalling(plain, "GET /n0 HT"),
        Manner::trickling(plain, "GET /n0 HTTP/1.1\r\nHost: h\r\nCookie: "),
        Manner::trickling(secure, PART_OF_A_HANDSHAKE),
        Manner::stalling(plain, "GET /long HTTP/1.1\r\nHost: h\r\n\r\n".repeat(50)),
    ];
    let _slow = crowd(count, &manners, || {
        assert_eq!(up.redirects([0]), 1);
        let stream = authority.secure(TcpStream::connect(secure).unwrap(), "a.example");
        assert!(exchange(stream, get("/n0")).contains(&target(0)));
    });
    eventually("the node holds them all", || up.metric("node_connections") == count as u64);
    up.api().create_numbered(1..2);
    assert_eq!(up.redirects([0, 1]), 2);

    // The kernel may overshoot by a write, and the node holds another that it could not hand over.
    let unsent = limit("Answers that the kernel keeps unsent, for any connection").value();
    let given_to_each = || {
        let answers = up.metric("node_responses_total{status=\"301\"}");
        usize::try_from(answers).unwrap() * TARGET_BYTES / (count / manners.len())
    };
    eventually("those who never read have had their fill", || given_to_each() >= unsent);
    assert!(given_to_each() <= 4 * unsent, "each was given {} bytes", given_to_each());
}

#[test]
fn a_few_slow_clients_of_every_kind_delay_no_visitor() {
    drivers().iter().for_each(|io| a_node_serves_among(WAVE, io));
}

#[test]
#[ignore = "needs a hard limit of 16,384 open files"]
fn ten_thousand_slow_clients_do_not_starve_a_visitor() {
    let _room = room_for_a_crowd();
    drivers().iter().for_each(|io| a_node_serves_among(CROWD, io));
}

#[test]
#[ignore = "needs a hard limit of 16,384 open files"]
fn ten_thousand_slow_clients_do_not_starve_a_caller_a_node_or_a_probe() {
    let (_room, authority) = (room_for_a_crowd(), Authority::new());
    authority.issue("a.pem", "a.example");
    let up = Server::up(&["--api-tls", "--tls-certificates", &authority.path("tls")]);
    let api = up.address("api");
    let ops = up.address("ops");
    let rogue = up.api().acting_as("rogue", "editor");
    let signed = |line: &str, key: &str| {
        format!("{line} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {key}\r\n")
    };

    // It has shown its key, and then rests through every crowd.
    let (mut resting, mut created) = (TcpStream::connect(api).unwrap(), 0);
    resting.write_all((signed("GET /v1/links", &up.api().key) + "\r\n").as_bytes()).unwrap();
    resting.peek(&mut [0]).unwrap();
    let feed_failures = up.metric("feed_failures_total");
    let mut normal = || {
        up.api().create_numbered(created..created + 1);
        assert_eq!(up.ops("/healthz").status, 200);
        created += 1;
    };

    let strangers = [
        Manner::stalling(api, ""),
        Manner::stalling(api, "PRI * HT"),
        Manner::trickling(api, "GET /v1/links HTTP/1.1\r\nHost: h\r\nCookie: "),
        Manner::trickling(api, PART_OF_A_HANDSHAKE),
        Manner::stalling(api, "GET /console/base.css HTTP/1.1\r\nHost: h\r\n\r\n".repeat(50)),
    ];
    drop(crowd(CROWD, &strangers, &mut normal));
    let bodies = signed("POST /v1/links", &rogue.key) + "Content-Length: 1000\r\n\r\n{";
    drop(crowd(CROWD, &[Manner::trickling(api, bodies)], &mut normal));

    for (name, port) in
        [("Connections to the API", api), ("Connections to `ops`, on a node too", ops)]
    {
        let slow = crowd(CROWD, &[Manner::stalling(port, "GET /")], &mut normal);
        let room = limit(name).value();
        // The others are those of the node and of the normal clients.
        let open = slow.iter().filter(|stream| is_open(stream)).count();
        assert!((room - 10..room).contains(&open), "{name}: {open}");
    }

    assert_eq!(up.redirects(0..created), created);
    assert_eq!(up.metric("feed_failures_total"), feed_failures);
    assert!(up.metric("control_overflows_total{bound=\"connections\"}") > CROWD as u64);
    let answers = exchange(resting, get("/v1/links"));
    assert_eq!(answers.matches("HTTP/1.1 ").count(), 2, "{answers}");
}

#[test]
#[ignore = "needs a hard limit of 16,384 open files"]
fn crowds_at_every_port_leave_descriptors_to_a_server_that_has_few() {
    const FILES: usize = 2000;
    let (_room, home) = (room_for_a_crowd(), tempfile::tempdir().unwrap());
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("ulimit -n {FILES} && exec \"$@\""),
        "sh",
        env!("CARGO_BIN_EXE_atalho"),
    ]);
    command.args(["up", "--json", "--data", "data", "--threads", "2", "--http-head-timeout", "1h"]);
    command.args(["--listen", ANY_PORT, "--api-listen", ANY_PORT, "--ops", ANY_PORT]);
    let (log, mut addresses) = (home.path().join("log"), Value::Null);
    let _up = Testbed::start(command.env_clear().current_dir(&home), &log).until(|| {
        let log = fs::read_to_string(&log).unwrap();
        addresses =
            log.lines().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default();
        addresses.is_object()
    });
    let url = |port: &str| addresses[port].as_str().unwrap().to_owned();
    let key = fs::read_to_string(home.path().join("data/admin.key")).unwrap();
    let api = Api { url: url("api"), key: key.trim().into() };

    let manners = ["listen", "api", "ops"]
        .map(|port| Manner::stalling(url(port).replace("http://", "").parse().unwrap(), "GET /"));
    let _slow =
        crowd(manners.len() * FILES, &manners, || drop(api.create(json!({"url": "tel:1"}))));
    let metrics = request("GET", url("ops") + "/metrics", &[], "").unwrap().text;
    assert!(metrics.contains("atalho_node_accept_failures_total 0\n"), "{metrics}");
    assert!(
        metrics.contains("bound=\"connections\"") && !metrics.contains("bound=\"descriptors\"")
    );
}
