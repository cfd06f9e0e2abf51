//! The rows of `docs/limits.md`: what is at the limit is taken, and what is just past it is not.
//!
//! The values and the refusals come from that table, so it cannot drift from the program. Limits
//! that the whole program cannot be brought to quickly are tested beside their code.

mod calls;
mod clicks;
mod cluster;
mod crowds;
mod imports;
mod links;
mod operators;
mod slow;
mod table;
mod visitors;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use atalho_limits::{Limit, limit};
use table::Checks;

/// Makes an input that has so much of what is limited.
type OfSize<T = String> = fn(usize) -> T;

fn text(bytes: usize) -> String {
    "x".repeat(bytes)
}

/// `start` and `end`, with as much between them as makes `bytes`.
fn padded(start: &str, bytes: usize, end: &str) -> String {
    [start, &text(bytes - start.len() - end.len()), end].concat()
}

/// A head with so many headers.
fn with_headers(path: &str, count: usize) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: h\r\n{}\r\n", "A: b\r\n".repeat(count - 1))
}

/// Sends these bytes and no more, keeps the connection open, and returns the status and the body of
/// the answer. So a refusal of a request that is cut short has not waited for the rest.
fn answer_to(address: SocketAddr, bytes: impl AsRef<[u8]>) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines().map(|line| line.unwrap().to_ascii_lowercase());
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).unwrap();
    (head[0][9..12].parse().unwrap(), String::from_utf8(body).unwrap())
}

/// The drivers that this host has. In CI it must have both.
fn drivers() -> &'static [&'static str] {
    let Err(error) = atalho_kernel::Ring::probe() else { return &["uring", "epoll"] };
    assert!(std::env::var_os("CI").is_none(), "{error}");
    // Not eprintln!, which the test runner would hide.
    let _ = writeln!(std::io::stderr(), "NOT TESTED: the io_uring driver, because {error}");
    &["epoll"]
}
