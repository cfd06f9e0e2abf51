//! A running server that has every link, and what a redirect costs it.

use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::metric;
use crate::Bench;
use crate::dataset::Dataset;
use crate::load::{Between, Load, Sample};
use crate::process::{Process, free_address, on_cpu, thread_cpu};
use crate::workload::{Mix, Redirects, Traffic};

const WARM_UP: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) process: Process,
    /// From its start to its first correct redirect.
    pub(crate) start_time: Duration,
    pub(crate) address: SocketAddr,
    pub(super) tls_address: Option<SocketAddr>,
    /// Where it keeps its links, if not in itself. That is part of its cost.
    pub(super) store: Option<Process>,
    /// Another server, which takes half of the connections.
    twin: Option<Box<Self>>,
    ops: Option<SocketAddr>,
    dataset: Dataset,
    canned: Option<u64>,
}

/// Where a server runs. It has a serving thread for each core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cores {
    /// One that the generator keeps off.
    One,
    /// The generator's.
    Shared,
    Both,
}

impl Cores {
    pub(super) fn threads(self) -> &'static str {
        match self {
            Self::One | Self::Shared => "1",
            Self::Both => "2",
        }
    }

    pub(super) fn only(self, bench: &Bench) -> Option<usize> {
        match self {
            Self::One => Some(bench.server_cpu),
            Self::Shared => Some(bench.client_cpu),
            Self::Both => None,
        }
    }
}

/// What a closed loop cost the server.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) micros_each: f64,
    pub(crate) per_second: f64,
    /// What the thread that asked spent on each.
    pub(crate) generator_micros: f64,
}

impl Server {
    /// Waits for its first redirect. With `canned`, that link's target is the answer to everything.
    pub(super) fn ready(
        name: &str,
        mut process: Process,
        address: SocketAddr,
        dataset: &Dataset,
        canned: Option<u64>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            name: name.into(),
            start_time: process.first_redirect(address, dataset, canned)?,
            process,
            address,
            tls_address: None,
            store: None,
            twin: None,
            ops: None,
            dataset: dataset.clone(),
            canned,
        })
    }

    /// A node on one core. `command` comes from [`super::atalho`], and has its data folder.
    pub(crate) fn node(
        name: &str,
        bench: &Bench,
        dataset: &Dataset,
        command: &mut Command,
    ) -> anyhow::Result<Self> {
        Self::node_on(Cores::One, name, bench, dataset, command)
    }

    pub(super) fn node_on(
        cores: Cores,
        name: &str,
        bench: &Bench,
        dataset: &Dataset,
        command: &mut Command,
    ) -> anyhow::Result<Self> {
        let (address, ops) = (free_address()?, free_address()?);
        command.args(["--threads", cores.threads()]);
        command.args(["--listen", &address.to_string(), "--ops", &ops.to_string()]);
        let process = Process::start(command, cores.only(bench), bench.scratch.path())?;
        Ok(Self { ops: Some(ops), ..Self::ready(name, process, address, dataset, None)? })
    }

    /// Both as one server.
    pub(crate) fn with_twin(self, twin: Self) -> Self {
        Self { twin: Some(Box::new(twin)), ..self }
    }

    /// One of a node's metrics, without its `atalho_`.
    pub(crate) fn metric(&self, name: &str) -> anyhow::Result<f64> {
        metric(self.ops.context("only a node has metrics")?, name)
    }

    /// Waits until a node has fetched all its shards, and maps no more of them.
    pub(crate) fn settle(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        while self.metric("snapshot_unavailable_shards")? > 0.0 {
            anyhow::ensure!(began.elapsed() < Duration::from_secs(600), "it still lacks shards");
            std::thread::sleep(Duration::from_millis(100));
        }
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

    pub(crate) fn memory(&self) -> u64 {
        self.processes().map(Process::memory).sum()
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.store.iter().chain(self.halves().map(|half| &half.process))
    }

    fn halves(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.twin.as_deref())
    }

    /// Its cost while `work` runs, which returns how many requests were answered.
    pub(crate) fn cost_of(
        &self,
        work: impl FnOnce() -> anyhow::Result<u64>,
    ) -> anyhow::Result<Cost> {
        let cpu = || self.processes().map(Process::cpu).sum::<Duration>();
        let (before, own_before, start) = (cpu(), thread_cpu()?, Instant::now());
        let answered = work()? as f64;
        let each = |spent: Duration| spent.as_secs_f64() * 1e6 / answered;
        Ok(Cost {
            per_second: answered / start.elapsed().as_secs_f64(),
            generator_micros: each(thread_cpu()?.saturating_sub(own_before)),
            micros_each: each(cpu().saturating_sub(before)),
        })
    }

    pub(crate) fn cost(&self, bench: &Bench, traffic: Traffic) -> anyhow::Result<Cost> {
        on_cpu(Some(bench.client_cpu), || {
            let mut load = self.load(bench, traffic)?;
            load.closed_loop(traffic.depth, WARM_UP)?;
            self.cost_of(|| load.closed_loop(traffic.depth, bench.length))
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
            let mut load = self.load(bench, Traffic { mix, ..Traffic::KEEP_ALIVE })?;
            load.open_loop(RATE, WARM_UP, between)?;
            load.open_loop(RATE, bench.length, between)
        })
    }

    pub(crate) fn load(&self, bench: &Bench, traffic: Traffic) -> anyhow::Result<Load<Redirects>> {
        let address = |of: &Self| if traffic.has_tls { of.tls_address } else { Some(of.address) };
        let addresses: Option<_> = self.halves().map(address).collect();
        let route = crate::load::Route {
            addresses: addresses.with_context(|| format!("{} has no TLS", self.name))?,
            tls: traffic.has_tls.then(|| bench.certificate.client.clone()),
            reconnects: traffic.reconnects,
        };
        Load::along(route, Redirects::new(&self.dataset, traffic, self.canned))
    }
}
