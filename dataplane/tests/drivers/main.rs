//! Both drivers, over real sockets, against clients that behave and clients that do not.

mod fixture;

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use atalho_dataplane::{Io, Serving};
use fixture::*;

#[test]
fn requests_split_at_every_byte_are_answered() {
    for node in drivers().into_iter().map(Running::start) {
        let (mut client, both) = (node.connect(), request(1) + &request(2));
        for at in 1..both.len() {
            client.send(&both[..at]);
            // Long enough, as a rule, for the first part to arrive alone.
            thread::sleep(Duration::from_millis(1));
            client.send(&both[at..]);
            client.expect(1);
            client.expect(2);
        }
    }
}

#[test]
fn pipelined_answers_keep_their_order_from_memory_and_from_disk() {
    for node in drivers().into_iter().map(Running::start) {
        thread::scope(|scope| {
            for mut client in (0..4).map(|_| node.connect()) {
                let mut stream = client.stream().try_clone().unwrap();
                scope.spawn(move || {
                    stream
                        .write_all(String::from_iter((0..LINKS).map(request)).repeat(3).as_bytes())
                        .unwrap()
                });
                scope
                    .spawn(move || (0..3 * LINKS).for_each(|number| client.expect(number % LINKS)));
            }
        });
        let clicks = node.metric("clicks_total");
        assert_eq!(clicks, 12 * LINKS as u64);
        assert!((clicks / 10..clicks * 9 / 10).contains(&node.metric("node_disk_reads_total")));
    }
}

#[test]
fn more_connections_at_once_than_there_are_receive_buffers() {
    for node in drivers().into_iter().map(Running::start) {
        let mut clients = Vec::from_iter((0..1500).map(|_| node.connect()));
        for _round in 0..3 {
            clients.iter().enumerate().for_each(|(number, client)| client.send(request(number)));
            clients.iter_mut().enumerate().for_each(|(number, client)| client.expect(number));
        }
        drop(clients);
        node.wait_for("node_connections", |open| open == 0);
    }
}

#[test]
fn an_oversized_request_gets_its_answer_although_it_is_still_being_sent() {
    for node in drivers().into_iter().map(Running::start) {
        for (start, status) in [
            ("GET /", "414"),
            ("GET /l1 HTTP/1.1\r\nHost: h\r\nCookie: ", "431"),
            ("POST /l1 HTTP/1.1\r\nHost: h\r\nContent-Length: 1000000\r\n\r\n", "405"),
        ] {
            let mut client = node.connect();
            client.send(start.to_owned() + &"x".repeat(1_000_000));
            let answers = client.rest();
            assert_eq!((&answers[9..12], answers.matches("Date: ").count()), (status, 1));
        }
    }
}

#[test]
fn a_half_closed_client_gets_every_answer() {
    for node in drivers().into_iter().map(Running::start) {
        for (count, unfinished) in [(0, ""), (1, ""), (500, ""), (500, "GET /l1 HT")] {
            let mut client = node.connect();
            client.send(String::from_iter((0..count).map(request)) + unfinished);
            client.stream().shutdown(Shutdown::Write).unwrap();
            (0..count).for_each(|number| client.expect(number));
            assert_eq!(client.rest(), "");
        }
        node.wait_for("node_connections", |open| open == 0);
    }
}

/// Sends requests for the longest target until the node takes no more. Returns how many are whole.
fn flood(client: &Client) -> usize {
    let (mut stream, requests, mut sent) = (client.stream(), request(0).repeat(1000), 0);
    stream.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    while let Ok(more) = stream.write(&requests.as_bytes()[sent % requests.len()..]) {
        sent += more;
        assert!(sent < 256 << 20, "the node buffers without end");
    }
    sent / request(0).len()
}

#[test]
fn a_client_that_never_reads_is_held_back_delays_nobody_and_is_dropped() {
    for io in drivers() {
        let node = Running::try_start(
            io,
            Serving { head_timeout: Duration::from_secs(2), ..Serving::default() },
        )
        .unwrap();
        let deaf = node.connect();
        let sent = flood(&deaf);
        assert!(node.metric("clicks_total") < sent as u64 / 2);
        let mut other = node.connect();
        other.send(request(1));
        other.expect(1);
        node.wait_for("node_connections", |open| open == 1);
        assert_eq!(node.metric("node_timeouts_total"), 1);
    }
}

#[test]
fn a_client_that_reads_late_loses_nothing() {
    for node in drivers().into_iter().map(Running::start) {
        let mut client = node.connect();
        let mut stream = client.stream().try_clone().unwrap();
        let sending = thread::spawn(move || {
            stream.write_all((request(0) + &request(7)).repeat(3000).as_bytes()).unwrap()
        });
        thread::sleep(Duration::from_millis(300));
        [0, 7].repeat(3000).into_iter().for_each(|number| client.expect(number));
        sending.join().unwrap();
    }
}

#[test]
fn clients_that_vanish_in_the_middle_leave_nothing_behind() {
    for node in drivers().into_iter().map(Running::start) {
        // Closing with answers unread resets the connection, with sends and disk reads under way.
        for _ in 0..200 {
            node.connect().send(String::from_iter((0..100).map(request)));
        }
        let mut client = node.connect();
        client.send(request(1));
        client.expect(1);
        node.wait_for("node_connections", |open| open == 1);
    }
}

#[test]
fn a_new_connection_never_gets_the_answer_of_one_that_was_reset() {
    for node in drivers().into_iter().map(Running::start) {
        let mut busy = node.connect();
        for _ in 0..300 {
            // While the node works on this, the reset and the new connection fall into one turn.
            let mut vanishing = node.connect();
            vanishing.send(request(1) + &request(1));
            vanishing.0.get_mut().peek(&mut [0]).unwrap();
            busy.send(request(3).repeat(50));
            vanishing.send(request(1));
            let mut next = node.connect();
            vanishing.send(request(1));
            drop(vanishing);
            next.send(request(2));
            next.expect(2);
            (0..50).for_each(|_| busy.expect(3));
        }
    }
}

#[test]
fn a_ring_gives_no_id_out_again_while_events_may_still_name_it() {
    use atalho_kernel::{Event, Ring, Wait};
    for _ in drivers().into_iter().filter(|&io| io == Io::Uring) {
        let mut ring = Ring::new().unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = || TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (old, mut events) = (ring.adopt(connect()), Vec::new());
        drop(listener.accept().unwrap());
        while !matches!(events[..], [Event::Ended(_)]) {
            ring.turn(Wait::at_most(TIMEOUT), &mut events).unwrap();
        }
        ring.close(old);
        assert_ne!(ring.adopt(connect()), old);
        ring.turn(Wait::at_most(Duration::ZERO), &mut events).unwrap();
        assert_eq!(ring.adopt(connect()), old);
    }
}

#[test]
fn slow_silent_and_idle_connections_time_out() {
    let head = atalho_limits::limit("Time to send a head, or to take an answer");
    let head_timeout = head.duration() / 20;
    let idle_timeout = atalho_limits::limit("Time between requests").duration() / 1000;
    for io in drivers() {
        let node =
            Running::try_start(io, Serving { head_timeout, idle_timeout, ..Serving::default() })
                .unwrap();
        let [mut slow, mut silent, mut idle] = [(); 3].map(|()| node.connect());
        slow.send("GET /l1 HTTP/1.1\r\n");
        idle.send(request(1));
        idle.expect(1);
        assert!(slow.rest().starts_with(&format!("HTTP/1.1 {} ", head.status())));
        assert_eq!([silent.rest(), idle.rest()], ["", ""]);
        node.wait_for("node_connections", |open| open == 0);
        assert_eq!(node.metric("node_timeouts_total"), 3);
    }
}

#[test]
fn a_connection_past_the_limit_gets_503_until_there_is_room() {
    for io in drivers() {
        let node =
            Running::try_start(io, Serving { connections_max: 2, ..Serving::default() }).unwrap();
        let [first, _second, mut third] = [(); 3].map(|()| node.connect());
        third.send(request(1));
        let status = atalho_limits::limit("Connections to a node").status();
        let refusal = format!("HTTP/1.1 {status} Service Unavailable\r\nRetry-After: 1\r\n");
        assert!(third.rest().starts_with(&refusal));
        assert_eq!(node.metric("node_refused_connections_total"), 1);
        drop(first);
        node.wait_for("node_connections", |open| open == 1);
        let mut fourth = node.connect();
        fourth.send(request(1));
        fourth.expect(1);
    }
}

#[test]
fn head_is_not_a_click() {
    let node = Running::try_start(Io::Auto, Serving::default()).unwrap();
    let mut client = node.connect();
    let by_edge = request(1).replace("Host", "Atalho-Edge: head\r\nHost");
    client.send(
        request(1)
            + &request(1).replace("GET", "HEAD")
            + &by_edge
            + "GET /missing HTTP/1.0\r\n\r\n",
    );
    assert_eq!(client.rest().matches("Date: ").count(), 4);
    assert_eq!(node.metric("clicks_total"), 1);
    assert_eq!(node.metric("node_responses_total{status=\"302\"}"), 3);
}

#[test]
fn a_stop_finishes_the_request_under_way_and_takes_no_more() {
    for mut node in drivers().into_iter().map(Running::start) {
        let [mut begun, mut idle] = [(); 2].map(|()| node.connect());
        begun.send(request(1) + "GET /l2 HTTP/1.1\r\n");
        begun.expect(1);
        node.wait_for("node_connections", |open| open == 2);
        let running = node.node.take();
        let stopping = thread::spawn(|| drop(running));
        assert_eq!(idle.rest(), "");
        begun.send("Host: h\r\n\r\n");
        let answer = begun.rest();
        assert!(answer.contains(&target(2)) && answer.contains("Connection: close"), "{answer}");
        stopping.join().unwrap();
        assert!(TcpStream::connect(node.address).is_err());
    }
}
