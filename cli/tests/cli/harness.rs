//! Starts `atalho`, talks to it, and kills it. No redirect is ever followed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use ureq::http;

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

/// The program, with no setting from outside the test.
pub(crate) fn atalho(home: &Path) -> Command {
    Site::default().atalho(home)
}

/// Where a process runs, and the variables that it gets there.
#[derive(Clone, Default)]
pub(crate) struct Site {
    pub(crate) namespace: Option<String>,
    pub(crate) variables: Vec<(String, String)>,
}

impl Site {
    pub(crate) fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        let Some(namespace) = &self.namespace else { return Command::new(program) };
        let mut command = Command::new("ip");
        command.args(["netns", "exec", namespace, program]);
        command
    }

    pub(crate) fn atalho(&self, home: &Path) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_atalho"));
        command.env_clear().env("HOME", home).current_dir(home).stdin(Stdio::null());
        command.envs(self.variables.iter().cloned());
        command
    }
}

/// Exit status, standard output and standard error.
pub(crate) fn run(command: &mut Command) -> (i32, String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    headers: http::HeaderMap,
    pub(crate) text: String,
    pub(crate) json: Value,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }
}

fn request(
    method: &str,
    url: String,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<Answer, ureq::Error> {
    let config =
        ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
    let request = headers
        .iter()
        .fold(http::Request::builder(), |request, &(name, value)| request.header(name, value));
    let request = request.method(method).uri(url);
    let response =
        if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) };
    let (head, mut body) = response?.into_parts();
    let text = body.read_to_string()?;
    Ok(Answer {
        status: head.status.as_u16(),
        headers: head.headers,
        json: serde_json::from_str(&text).unwrap_or_default(),
        text,
    })
}

/// A client of the REST API. It stays good when its control plane restarts.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) key: String,
}

impl Api {
    pub(crate) fn try_raw(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Answer, ureq::Error> {
        let ((method, path), bearer) =
            (line.split_once(' ').unwrap(), format!("Bearer {}", self.key));
        let authorization = (!self.key.is_empty()).then_some(("Authorization", &*bearer));
        request(
            method,
            format!("{}{path}", self.url),
            &Vec::from_iter(headers.iter().copied().chain(authorization)),
            body,
        )
    }

    pub(crate) fn with(&self, header: (&str, &str), line: &str, body: Value) -> Answer {
        self.try_raw(
            line,
            &[header],
            &if body.is_null() { String::new() } else { body.to_string() },
        )
        .unwrap()
    }

    pub(crate) fn send(&self, line: &str, body: Value) -> Answer {
        self.with(("Content-Type", "application/json"), line, body)
    }

    pub(crate) fn call(&self, line: &str) -> Answer {
        self.send(line, Value::Null)
    }

    #[track_caller]
    pub(crate) fn create(&self, body: Value) -> Value {
        self.send("POST /v1/links", body).expect(201)
    }

    /// Creates the links `n0`, `n1`, … that [`Server::redirects`] looks for.
    pub(crate) fn create_numbered(&self, numbers: std::ops::Range<usize>) {
        for batch in
            Vec::from_iter(numbers.map(|n| json!({"slug": format!("n{n}"), "url": target(n)})))
                .chunks(500)
        {
            let results = self.send("POST /v1/links:batch", json!({"links": batch})).expect(200);
            assert!(
                results["results"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|result| result["error"].is_null()),
                "{results}"
            );
        }
    }

    pub(crate) fn slugs(&self, query: &str) -> Vec<String> {
        let page = self.call(&format!("GET /v1/links?{query}")).expect(200);
        page["links"]
            .as_array()
            .unwrap()
            .iter()
            .map(|link| link["slug"].as_str().unwrap().into())
            .collect()
    }
}

/// It compresses badly, so that a thousand links fill several small shards.
pub(crate) fn target(number: usize) -> String {
    let noise = (number as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    format!("https://example.com/{number}/{noise:x}{noise}")
}

/// A server process and its folder. Dropping it kills the one and removes the other.
pub(crate) struct Server {
    child: Child,
    site: Site,
    arguments: Vec<String>,
    addresses: Value,
    pub(crate) home: tempfile::TempDir,
}

impl Server {
    pub(crate) fn up(flags: &[&str]) -> Self {
        Self::start(tempfile::tempdir().unwrap(), "up", flags)
    }

    pub(crate) fn control(flags: &[&str]) -> Self {
        Self::start(tempfile::tempdir().unwrap(), "control", flags).ready()
    }

    /// A node that follows this control plane. It may not be ready yet.
    pub(crate) fn node(&self, flags: &[&str]) -> Self {
        let (url, key_file) = (self.api().url, self.data().join("admin.key").display().to_string());
        let flags = [&["--control", &url, "--key-file", &key_file], flags].concat();
        Self::start_at(&self.site, tempfile::tempdir().unwrap(), "node", &flags)
    }

    /// Another control plane with this one's admin key. It may not be ready yet.
    pub(crate) fn peer_at(&self, site: &Site, flags: &[&str]) -> Self {
        let peer = Self::start_at(site, tempfile::tempdir().unwrap(), "control", flags);
        fs::copy(self.data().join("admin.key"), peer.data().join("admin.key")).unwrap();
        peer
    }

    /// Runs a client's command against this control plane.
    pub(crate) fn ask(&self, words: &[&str]) -> (i32, String, String) {
        let Api { url, key } = self.api();
        run(atalho(self.home.path()).args(words).envs([("ATALHO_API", url), ("ATALHO_KEY", key)]))
    }

    /// Each region's name, state and count of slots, as this control plane knows them.
    pub(crate) fn regions(&self) -> Vec<(String, String, u64)> {
        let mut listed = self.api().call("GET /v1/regions").expect(200);
        let regions: Vec<Value> = serde_json::from_value(listed["regions"].take()).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        regions
            .iter()
            .map(|r| (text(&r["name"]), text(&r["state"]), r["slots"].as_u64().unwrap()))
            .collect()
    }

    /// Waits until `active` regions hold all the slots, and no other is on its way in or out.
    pub(crate) fn settled_with(&self, active: usize) {
        eventually("the slots have moved", || {
            let mut regions = self.regions();
            regions.retain(|(_, state, _)| state != "removed" && state != "lost");
            regions.len() == active
                && regions.iter().all(|(_, state, slots)| state == "active" && *slots > 0)
                && regions.iter().map(|(.., slots)| slots).sum::<u64>() == 256
        });
    }

    pub(crate) fn start(home: tempfile::TempDir, command: &str, flags: &[&str]) -> Self {
        Self::start_at(&Site::default(), home, command, flags)
    }

    pub(crate) fn start_at(
        site: &Site,
        home: tempfile::TempDir,
        command: &str,
        flags: &[&str],
    ) -> Self {
        let arguments =
            Vec::from_iter([command, "--json"].iter().chain(flags).map(|word| word.to_string()));
        let (child, addresses) = spawn(site, home.path(), &arguments, &Value::Null);
        Self { child, site: site.clone(), arguments, addresses, home }
    }

    pub(crate) fn ready(self) -> Self {
        eventually("it is ready", || self.is_ready());
        self
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub(crate) fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.child.wait().unwrap()
    }

    /// Kills it if need be, and starts it on the same folder and the same API port.
    pub(crate) fn restart(&mut self) {
        self.kill();
        (self.child, self.addresses) =
            spawn(&self.site, self.home.path(), &self.arguments, &self.addresses["api"]);
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub(crate) fn shard_files(&self, under: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.data().join(under).join("shards"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "shard"))
            .collect()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }

    pub(crate) fn url(&self, of: &str) -> String {
        self.addresses[of].as_str().unwrap().into()
    }

    pub(crate) fn api(&self) -> Api {
        Api {
            url: self.url("api"),
            key: fs::read_to_string(self.data().join("admin.key")).unwrap().trim().into(),
        }
    }

    pub(crate) fn visit(&self, path: &str) -> Answer {
        request("GET", self.url("listen") + path, &[], "").unwrap()
    }

    /// The status of a visit, and its target if it has one.
    pub(crate) fn leads(&self, path: &str) -> String {
        let answer = self.visit(path);
        format!("{} {}", answer.status, answer.header("location")).trim().into()
    }

    /// Visits numbered links. Each must redirect rightly or get 503; returns how many redirect.
    #[track_caller]
    pub(crate) fn redirects(&self, numbers: impl IntoIterator<Item = usize>) -> usize {
        let redirects = |&number: &usize| {
            let answer = self.leads(&format!("/n{number}"));
            assert!(
                answer == "503" || answer == format!("302 {}", target(number)),
                "n{number}: {answer}"
            );
            answer != "503"
        };
        numbers.into_iter().filter(redirects).count()
    }

    pub(crate) fn ops(&self, path: &str) -> Answer {
        request("GET", self.url("ops") + path, &[], "").unwrap()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ops("/readyz").status == 200
    }

    pub(crate) fn metric(&self, name: &str) -> u64 {
        let text = self.ops("/metrics").text;
        text.lines()
            .find_map(|line| line.strip_prefix(&format!("atalho_{name} "))?.parse().ok())
            .expect(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- atalho {}\n{}", self.arguments.join(" "), self.log());
        }
    }
}

fn spawn(site: &Site, home: &Path, arguments: &[String], api: &Value) -> (Child, Value) {
    let mut command = site.atalho(home);
    command.args(arguments).stdout(Stdio::piped());
    command.stderr(File::options().create(true).append(true).open(home.join("log")).unwrap());
    command.envs([
        ("ATALHO_DATA", "data"),
        ("ATALHO_THREADS", "2"),
        ("ATALHO_LISTEN", ANY_PORT),
        ("ATALHO_OPS", ANY_PORT),
    ]);
    command.env("ATALHO_API_LISTEN", own_address()).envs(site.variables.iter().cloned());
    command.envs(api.as_str().map(|url| ("ATALHO_API_LISTEN", url.replace("http://", ""))));
    let mut child = command.spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
    let line = line.unwrap_or_else(|| {
        panic!("{:?}: {}", child.wait(), fs::read_to_string(home.join("log")).unwrap())
    });
    (child, serde_json::from_str(&line.unwrap()).unwrap())
}

/// A loopback address that nothing else uses, so that its port is still free after a restart.
fn own_address() -> String {
    static NEXT: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(1);
    format!(
        "127.1.{}.{}:0",
        std::process::id() % 256,
        NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    )
}

/// Flips one bit near the end of a file, in place.
pub(crate) fn flip_a_bit(path: &Path) {
    use std::os::unix::fs::FileExt;
    let bytes = fs::read(path).unwrap();
    let at = bytes.len() - 30;
    File::options()
        .write(true)
        .open(path)
        .unwrap()
        .write_all_at(&[bytes[at] ^ 1], at as u64)
        .unwrap();
}

/// Runs `work` on sixteen threads that start together.
pub(crate) fn race<T: Send>(work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (barrier, work) = (&std::sync::Barrier::new(16), &work);
    std::thread::scope(|scope| {
        let racers = Vec::from_iter(
            (0..16).map(|racer| scope.spawn(move || (barrier.wait(), work(racer)).1)),
        );
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}
