//! A control plane, and calls to it that are not measured.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};

use super::{agent, atalho};
use crate::Bench;
use crate::dataset::Dataset;
use crate::process::{Process, free_address};

const PATIENCE: Duration = Duration::from_secs(120);

/// A control plane, alone or with its node.
pub(crate) struct Api {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    pub(crate) ops: SocketAddr,
    pub(crate) key: String,
    pub(crate) key_file: PathBuf,
}

impl Api {
    pub(crate) fn start(bench: &Bench, subcommand: &str, flags: &[&str]) -> anyhow::Result<Self> {
        let (address, ops) = (free_address()?, free_address()?);
        let data = bench.scratch.path().join(format!("{subcommand}-{}", address.port()));
        Self::start_at(
            bench,
            atalho(subcommand, &data)?.args(flags),
            [address, ops],
            data.join("admin.key"),
        )
    }

    /// Kills a control plane, and starts another in its place.
    pub(crate) fn restart(self, bench: &Bench, flags: &[&str]) -> anyhow::Result<Self> {
        let Self { process, address, ops, key_file, .. } = self;
        drop(process);
        Self::start_at(
            bench,
            atalho("control", &key_file.with_file_name(""))?.args(flags),
            [address, ops],
            key_file,
        )
    }

    fn start_at(
        bench: &Bench,
        command: &mut Command,
        [address, ops]: [SocketAddr; 2],
        key_file: PathBuf,
    ) -> anyhow::Result<Self> {
        command.args(["--api-listen", &address.to_string(), "--ops", &ops.to_string()]);
        let process = Process::start(
            command.env("ATALHO_LISTEN", "127.0.0.1:0"),
            None,
            bench.scratch.path(),
        )?;
        Self::ready(process, address, ops, key_file)
    }

    pub(crate) fn send(&self, method: &str, path: &str, body: &Value) -> anyhow::Result<Value> {
        self.send_as(&self.key, method, path, body)
    }

    /// Returns once the stats of everything show exactly so many clicks.
    pub(crate) fn wait_for_clicks(&self, total: u64) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            let found =
                self.send("GET", "/v1/stats", &Value::Null)?["clicks"].as_u64().unwrap_or(0);
            if found == total {
                return Ok(());
            }
            ensure!(
                found < total && began.elapsed() < PATIENCE,
                "the stats have {found} clicks, and not {total}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Returns once a search finds every link.
    pub(crate) fn wait_for_catalogue(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        while self.send("GET", "/v1/links?page_size=1&owner=nobody", &Value::Null)?["total"]
            .is_null()
        {
            ensure!(began.elapsed() < 10 * PATIENCE, "the catalogue never caught up");
        }
        Ok(())
    }

    /// A client's command, such as `import`, for this control plane.
    pub(crate) fn command(&self, bench: &Bench, subcommand: &str) -> anyhow::Result<Command> {
        let mut command = atalho(subcommand, bench.scratch.path())?;
        command.args(["--api", &self.address.to_string(), "--key-file"]).arg(&self.key_file);
        Ok(command)
    }

    /// Returns once it has finished what an import has left to do.
    pub(crate) fn wait_until_at_rest(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            let before = self.process.cpu_ever();
            std::thread::sleep(Duration::from_secs(2));
            if self.process.cpu_ever() - before < Duration::from_millis(200) {
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "the server never came to rest");
        }
    }

    pub(crate) fn send_as(
        &self,
        key: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> anyhow::Result<Value> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address));
        let request =
            request.header("Authorization", format!("Bearer {key}")).body(body.to_string())?;
        Ok(agent().run(request)?.body_mut().read_json()?)
    }

    pub(crate) fn create_batch(
        &self,
        key: &str,
        links: impl Iterator<Item = Value>,
    ) -> anyhow::Result<()> {
        let answer =
            self.send_as(key, "POST", "/v1/links:batch", &json!({"links": Vec::from_iter(links)}))?;
        let mut errors =
            answer["results"].as_array().into_iter().flatten().map(|result| &result["error"]);
        errors
            .find(|error| !error.is_null())
            .map_or(Ok(()), |error| Err(anyhow::anyhow!("a create failed: {error}")))
    }

    /// Creates every link of `dataset` under its slug.
    pub(crate) fn create_all(&self, dataset: &Dataset) -> anyhow::Result<()> {
        let link = |n| json!({"url": dataset.target(n), "slug": Dataset::slug(n).escape_ascii().to_string()});
        let mut firsts = (0..dataset.links).step_by(1000);
        firsts.try_for_each(|first| {
            self.create_batch(&self.key, (first..dataset.links.min(first + 1000)).map(link))
        })
    }

    pub(crate) fn ready(
        mut process: Process,
        address: SocketAddr,
        ops: SocketAddr,
        key_file: PathBuf,
    ) -> anyhow::Result<Self> {
        process.wait_until(|| agent().get(format!("http://{ops}/readyz")).call().is_ok())?;

        Ok(Self {
            process,
            address,
            ops,
            key: fs::read_to_string(&key_file)?.trim().into(),
            key_file,
        })
    }
}
