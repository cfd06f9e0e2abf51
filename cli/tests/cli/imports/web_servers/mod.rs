//! Seeded configurations, served by Debian's nginx and apache2 and imported. Every row answers alike, or is refused.

mod apache;
mod nginx;

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};

use rand::prelude::*;
use rustix::process::{Pid, Signal, kill_process};
use url::Url;

use super::{import, seeds};
use crate::harness::*;

/// None begins like another, but at a slash. A link takes a prefix by whole segments.
const STEMS: [&str; 9] =
    ["/a", "/a/b", "/a/b/c", "/docs", "/docs/x", "/old.html", "/café", "/c+d", "/Up"];
const TAILS: [&str; 6] = ["", "/", "/p", "/p/q/", "/p%20q", "/%70/caf%C3%A9"];
const QUERIES: [&str; 3] = ["", "?k=2&u=v", "?s=a%20b+c"];

/// The rules of one host, as they are written.
struct Site {
    random: StdRng,
    host: String,
    lines: Vec<String>,
    /// The number in the next target. It tells which rule has answered.
    id: usize,
}

impl Site {
    fn all(offset: u64) -> impl Iterator<Item = Self> {
        seeds("WEB_SERVER_SITES", 40).into_iter().enumerate().map(move |(n, seed)| Self {
            random: StdRng::seed_from_u64(offset + seed as u64),
            host: format!("c{n}.example"),
            lines: Vec::new(),
            id: 1000 * n,
        })
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.random).unwrap()
    }

    fn stem(&mut self) -> &'static str {
        self.pick(&STEMS)
    }

    fn target(&mut self) -> String {
        self.id += 1;
        let start =
            self.pick(&["https://t.example/", "https://t.example/", "https://t.example/", "/"]);
        let end = self.pick(&[
            "", "", "", "/", "/", "/x.pdf", "?k=1", "#top", "?k=1#top", "/a%20b", "/a%2Cb", "/é",
        ]);
        match self.random.random_range(0..10) {
            0 => format!("https://id{}i.example", self.id),
            _ => format!("{start}id{}i{end}", self.id),
        }
    }

    /// An expression for `stem`, and how a target may end to take what it captures.
    fn expression(&mut self, stem: &str) -> (String, &'static str) {
        let (tail, rests) = *[
            ("$", &[""][..]),
            ("$", &[""]),
            ("/$", &[""]),
            ("/?$", &[""]),
            ("/?$", &[""]),
            ("", &[""]),
            ("/", &[""]),
            ("/.*", &[""]),
            ("/(.*)$", &["", "/$1", "$1"]),
            ("/(.*)", &["/$1"]),
            ("(/.*)?$", &["", "$1"]),
            ("(.*)$", &["$1"]),
            ("/?(.*)$", &["/$1"]),
            ("/([a-z])$", &["/$1"]),
            ("(/|$)", &[""]),
        ]
        .choose(&mut self.random)
        .unwrap();
        (format!("{}{tail}", stem.replace('.', "\\.").replace('+', "\\+")), self.pick(rests))
    }
}

/// It is stopped when this is dropped.
struct WebServer(Child, SocketAddr);

impl WebServer {
    fn start(command: impl FnOnce(SocketAddr) -> Command) -> Self {
        let address = TcpListener::bind(own_address()).unwrap().local_addr().unwrap();
        let mut server = Self(command(address).spawn().unwrap(), address);
        eventually("it listens", || {
            assert!(server.0.try_wait().unwrap().is_none(), "it has refused its configuration");
            TcpStream::connect(address).is_ok()
        });
        server
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        if kill_process(Pid::from_child(&self.0), Signal::TERM).is_ok() {
            self.0.wait().unwrap();
        }
    }
}

/// The status, and where a browser would go. Escapes that mean the same are spelt the same.
fn ask(address: SocketAddr, host: &str, path: &str) -> (u16, String) {
    let answer = exchange(
        TcpStream::connect(address).unwrap(),
        format!("HEAD {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"),
    );
    let location =
        answer.lines().find_map(|line| line.strip_prefix("Location: ")).map(|location| {
            let own = location
                .strip_prefix(&format!("http://{host}"))
                .map(|rest| rest.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit()));
            let url = Url::parse(&format!("https://{host}"))
                .and_then(|site| site.join(path)?.join(own.unwrap_or(location)));
            [("%c3%a9", "%C3%A9"), ("%70", "p"), ("%61", "a"), ("%2B", "+"), ("%2b", "+")]
                .iter()
                .fold(url.map_or(location.into(), String::from), |url, (from, to)| {
                    url.replace(from, to)
                })
        });
    (answer[9..12].parse().expect(&answer), location.unwrap_or_default())
}

fn id_in(text: &str) -> Option<&str> {
    text.split("id").skip(1).find_map(|rest| {
        rest.split_once('i').map(|(id, _)| id).filter(|id| id.parse::<u32>().is_ok())
    })
}

/// Imports a file. Gives the numbers in the targets of the rows that were refused.
fn refused_of(up: &Server, file: &str, flags: &[&str]) -> BTreeSet<String> {
    let (_, summary, notes) = import(up, file, flags);
    let lines = Vec::from_iter(file.lines());
    print!("{notes}");
    let errors = summary["errors"].as_array().expect(&notes).iter();
    errors
        .filter_map(|error| {
            id_in(lines[usize::try_from(error["line"].as_u64().unwrap()).unwrap() - 1])
                .map(String::from)
        })
        .collect()
}

/// Asks both for every path. Returns how many were the same redirect, and how many were a refused row's.
fn compare(source: &WebServer, up: &Server, site: &Site, refused: &BTreeSet<String>) -> [usize; 2] {
    let stems = STEMS
        .iter()
        .map(|stem| stem.replace('é', "%C3%A9"))
        .chain(["/%61".into(), "/c%2Bd".into()]);
    let mut counts = [0; 2];
    for path in stems
        .flat_map(|stem| TAILS.map(|tail| format!("{stem}{tail}")))
        .flat_map(|path| QUERIES.map(|query| format!("{path}{query}")))
    {
        let (theirs, ours) =
            (ask(source.1, &site.host, &path), ask(up.address("listen"), &site.host, &path));
        // 204 and 410 stand for the pages of the old site. Where one was, or a refused row, a link of a shorter prefix may answer.
        let was_refused = id_in(&theirs.1).is_some_and(|id| refused.contains(id));
        let is_no_row = was_refused || matches!(theirs.0, 204 | 410);
        // Apache will not put a space in a query.
        if theirs.0 == 403 && path.contains("p%20q") {
            continue;
        }
        let is_prefix = || {
            ours.0 == 404
                || ask(
                    up.address("listen"),
                    &site.host,
                    &format!("{}/z", path.split('?').next().unwrap()),
                )
                .0 != 404
        };
        assert!(
            theirs == ours || (is_no_row && is_prefix()),
            "{path}: {theirs:?} became {ours:?}, by\n{}",
            site.lines.join("\n")
        );
        counts[0] += usize::from(theirs == ours && !ours.1.is_empty());
        counts[1] += usize::from(was_refused && theirs != ours);
    }
    counts
}

/// Refusing every row would pass too, were it not for this.
fn assert_most_came_in(counts: impl Iterator<Item = [usize; 2]>) {
    let [same, refused] =
        counts.fold([0; 2], |sum, counts| [sum[0] + counts[0], sum[1] + counts[1]]);
    println!("{same} redirects were the same, and {refused} were those of refused rows");
    assert!(same > 2 * refused);
}
