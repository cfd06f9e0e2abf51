//! The servers under test, each on one core with every link loaded.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};

use crate::Bench;
use crate::dataset::Dataset;
use crate::load::{Between, Load, Sample};
use crate::process::{Process, free_address, on_cpu};
use crate::workload::{Mix, Redirects};

const WARM_UP: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) process: Process,
    /// From its start to its first correct redirect.
    pub(crate) start_time: Duration,
    pub(crate) address: SocketAddr,
    ops: Option<SocketAddr>,
    dataset: Dataset,
    canned: Option<u64>,
}

/// What a closed loop cost the server.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) micros_each: f64,
    pub(crate) per_second: f64,
}

impl Server {
    fn start(
        name: &str,
        bench: &Bench,
        dataset: &Dataset,
        command: &mut Command,
        address: SocketAddr,
        canned: Option<u64>,
    ) -> anyhow::Result<Self> {
        let mut process = Process::start(command, Some(bench.server_cpu), bench.scratch.path())?;
        let start_time = process.first_redirect(address, dataset, canned)?;
        let (name, dataset) = (name.into(), dataset.clone());
        Ok(Self { name, process, start_time, address, ops: None, dataset, canned })
    }

    /// A node. `command` comes from [`atalho`], and has its data folder.
    pub(crate) fn node(
        name: &str,
        bench: &Bench,
        dataset: &Dataset,
        command: &mut Command,
    ) -> anyhow::Result<Self> {
        let (address, ops) = (free_address()?, free_address()?);
        command.args([
            "--threads",
            "1",
            "--listen",
            &address.to_string(),
            "--ops",
            &ops.to_string(),
        ]);
        Ok(Self { ops: Some(ops), ..Self::start(name, bench, dataset, command, address, None)? })
    }

    pub(crate) fn floor(bench: &Bench) -> anyhow::Result<Self> {
        let dataset = &bench.dataset;
        let is_typical = |&link: &u64| {
            (dataset.target(link).len() as f64 - dataset.mean_target_bytes()).abs() < 2.0
        };
        let (link, address) = ((0..dataset.links).find(is_typical).unwrap_or(0), free_address()?);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["floor", &address.to_string(), &dataset.target(link)]);
        Self::start("floor", bench, dataset, &mut command, address, Some(link))
    }

    pub(crate) fn nginx(bench: &Bench) -> anyhow::Result<Self> {
        bench.dataset.write_file(
            &bench.scratch.path().join("nginx.map"),
            "",
            ["/", " \"", "\";\n"],
        )?;
        let (config, address) =
            configure(bench, "nginx.conf", include_str!("../peers/nginx.conf"))?;
        let mut command = Command::new(system_program("nginx")?);
        command.args(["-e", "stderr", "-p"]).arg(bench.scratch.path()).arg("-c").arg(config);
        Self::start("nginx", bench, &bench.dataset, &mut command, address, None)
    }

    pub(crate) fn haproxy(bench: &Bench) -> anyhow::Result<Self> {
        bench.dataset.write_file(
            &bench.scratch.path().join("haproxy.map"),
            "",
            ["/", " ", "\n"],
        )?;
        let (config, address) =
            configure(bench, "haproxy.cfg", include_str!("../peers/haproxy.cfg"))?;
        let mut command = Command::new(system_program("haproxy")?);
        command.args(["-db", "-f"]).arg(config).current_dir(bench.scratch.path());
        Self::start("HAProxy", bench, &bench.dataset, &mut command, address, None)
    }

    /// One of a node's metrics, without its `atalho_`.
    pub(crate) fn metric(&self, name: &str) -> anyhow::Result<f64> {
        metric(self.ops.context("only a node has metrics")?, name)
    }

    /// Waits until a node maps no more shards.
    pub(crate) fn settle(&self) -> anyhow::Result<()> {
        let mut before = -1.0;
        while let mapped = self.metric("snapshot_mapped_bytes")?
            && mapped > before
            && mapped < self.metric("snapshot_shard_bytes")?
        {
            before = mapped;
            std::thread::sleep(Duration::from_secs(2));
        }
        Ok(())
    }

    pub(crate) fn cost(&self, bench: &Bench, depth: usize) -> anyhow::Result<Cost> {
        on_cpu(Some(bench.client_cpu), || {
            let mut load = Load::connect(
                self.address,
                Redirects::new(&self.dataset, Mix::Uniform, self.canned),
            )?;
            load.closed_loop(depth, WARM_UP)?;
            let (before, start) = (self.process.cpu(), std::time::Instant::now());
            let answered = load.closed_loop(depth, bench.length)? as f64;
            let per_second = answered / start.elapsed().as_secs_f64();
            Ok(Cost {
                micros_each: self.process.cpu().saturating_sub(before).as_secs_f64() * 1e6
                    / answered,
                per_second,
            })
        })
    }

    /// Latencies at 20,000 requests a second.
    pub(crate) fn latencies(
        &self,
        bench: &Bench,
        mix: Mix,
        between: Between,
    ) -> anyhow::Result<Vec<Sample>> {
        const RATE: u32 = 20_000;
        on_cpu(Some(bench.client_cpu), || {
            let mut load =
                Load::connect(self.address, Redirects::new(&self.dataset, mix, self.canned))?;
            load.open_loop(RATE, WARM_UP, between)?;
            load.open_loop(RATE, bench.length, between)
        })
    }
}

/// The `atalho` that was built beside this program, with a command and a data folder.
pub(crate) fn atalho(subcommand: &str, data: &Path) -> anyhow::Result<Command> {
    let mut command = Command::new(atalho_program()?);
    command.arg(subcommand).arg("--data").arg(data);
    Ok(command)
}

fn atalho_program() -> anyhow::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("atalho"))
}

pub(crate) struct Snapshot {
    pub(crate) folder: PathBuf,
    pub(crate) build_time: Duration,
    pub(crate) build_memory: u64,
}

impl Snapshot {
    /// Runs `atalho snapshot build` on a CSV file of the dataset.
    pub(crate) fn build(bench: &Bench, dataset: &Dataset) -> anyhow::Result<Self> {
        let folder = bench.scratch.path().join(format!("snapshot-{}", dataset.links));
        let csv = folder.with_extension("csv");
        dataset.write_file(&csv, "slug,url\n", ["", ",\"", "\"\n"])?;
        let mut command = Command::new(atalho_program()?);
        command.args(["snapshot", "build"]).arg(&csv).arg("--out").arg(&folder);
        let process = Process::start(&mut command, None, bench.scratch.path())?;
        let started = process.started;
        let (build_memory, build_time) = (process.finish()?, started.elapsed());
        fs::remove_file(csv)?;
        Ok(Self { folder, build_time, build_memory })
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = ["", "log", "shards"].map(|name| fs::read_dir(self.folder.join(name)));
        entries.into_iter().flatten().flatten().flatten().map(|entry| entry.path())
    }

    /// What the folder takes of its disk, as `du` counts it.
    pub(crate) fn bytes(&self) -> u64 {
        use std::os::unix::fs::MetadataExt;
        self.files().filter_map(|path| Some(path.metadata().ok()?.blocks() * 512)).sum()
    }

    pub(crate) fn drop_page_cache(&self) -> anyhow::Result<()> {
        for path in self.files() {
            atalho_kernel::forget_cached_pages(&fs::File::open(path)?);
        }
        Ok(())
    }

    /// A second copy, which shares no page cache with this one.
    pub(crate) fn copy(&self) -> anyhow::Result<Self> {
        let copy = Self { folder: self.folder.with_extension("copy"), ..*self };
        ["log", "shards"].iter().try_for_each(|name| fs::create_dir_all(copy.folder.join(name)))?;
        for path in self.files().filter(|path| path.is_file()) {
            let to = copy.folder.join(path.strip_prefix(&self.folder)?);
            fs::copy(path, &to).and_then(|_| fs::File::open(to)?.sync_all())?;
        }
        Ok(copy)
    }
}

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

pub(crate) fn metric(ops: SocketAddr, name: &str) -> anyhow::Result<f64> {
    let text = agent().get(format!("http://{ops}/metrics")).call()?.body_mut().read_to_string()?;
    let value =
        text.lines().find_map(|line| line.strip_prefix(&format!("atalho_{name} "))?.parse().ok());
    value.with_context(|| format!("there is no metric {name}"))
}

pub(crate) fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).max_redirects(0).build().into()
}

fn configure(bench: &Bench, name: &str, template: &str) -> anyhow::Result<(PathBuf, SocketAddr)> {
    let (path, address) = (bench.scratch.path().join(name), free_address()?);
    let text = template.replace("@ADDRESS@", &address.to_string());
    fs::write(&path, text.replace("@BUCKETS@", &(4 * bench.dataset.links).to_string()))?;
    Ok((path, address))
}

fn system_program(name: &str) -> anyhow::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|f| f.join(name))
        .find(|p| p.is_file());
    found.with_context(|| format!("{name} is not installed: apt-get install nginx-light haproxy"))
}
