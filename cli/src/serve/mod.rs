//! `atalho up`, `control` and `node`: bind, start, say where, and stop cleanly on a signal.

mod abuse;
mod edges;
mod events;
mod ops;
mod settings;
mod welcome;

use std::fs::DirBuilder;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use atalho_controlplane::ControlPlane;
use atalho_dataplane::Listeners;
use clap::Args;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::args::Data;
use crate::output::Output;
use settings::{ControlSettings, NodeSettings, ReplicaSettings, address};
pub(crate) use settings::{SchemeList, ShardSize};

const NODE_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
const NODE_OPS_PORT: u16 = 8082;
const CONTROL_OPS_PORT: u16 = 8083;

#[derive(Args)]
struct Common {
    #[command(flatten)]
    data: Data,
    /// Where /healthz, /readyz and /metrics listen [default: 127.0.0.1:8082; for control, :8083]
    #[arg(long, env = "ATALHO_OPS", value_name = "ADDR", value_parser = address)]
    ops: Option<SocketAddr>,
    #[command(flatten)]
    front: edges::FrontSettings,
}

#[derive(Args)]
pub(crate) struct Up {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    control: ControlSettings,
    #[command(flatten)]
    node: NodeSettings,
    #[command(flatten)]
    replica: ReplicaSettings,
}

#[derive(Args)]
pub(crate) struct Control {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    control: ControlSettings,
    #[command(flatten)]
    replica: ReplicaSettings,
}

#[derive(Args)]
pub(crate) struct Node {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    node: NodeSettings,
    #[command(flatten)]
    replica: ReplicaSettings,
}

/// Where a process listens. `--json` prints this once it does.
#[derive(serde::Serialize)]
struct Addresses {
    listen: Option<String>,
    api: Option<String>,
    ops: String,
    /// Signs in to the console, once.
    #[serde(skip_serializing_if = "Option::is_none")]
    sign_in: Option<String>,
}

pub(crate) fn up(Up { common, control, node, replica }: Up, output: Output) -> anyhow::Result<()> {
    ensure!(control.feeds, "`up` feeds its own node; for feed.enabled = false, run `control`");
    let front = common.front.resolve()?;
    run(async |mut stop| {
        let listeners = Listeners::bind(node.listen, node.threads)?;
        let (api, ops) = (control.bind().await?, common.bind_ops(NODE_OPS_PORT).await?);
        let mut addresses = Addresses::of(Some(&listeners), Some(&api.api), &ops)?;
        let (data, mut registry) = (common.create_data()?, Registry::with_prefix("atalho"));

        let store = control.store.open(control.store.url(&data)).await?;
        let settings =
            control.resolve(data.clone(), listeners.address(), replica.resolve(), &front).await?;
        let public_url = settings.public_url.to_string();
        let plane = ControlPlane::start(settings, store, api, &mut registry).await?;
        let admin_key = std::fs::read_to_string(data.join(ControlPlane::ADMIN_KEY_FILE));
        let code = admin_key.ok().and_then(|key| plane.sign_in_code(key.trim()));
        addresses.sign_in =
            addresses.api.as_ref().zip(code).map(|(api, code)| format!("{api}/#{code}"));
        let welcome = welcome::text(&addresses, &public_url, &data, common.data.is_default());

        // Its own control plane comes first. The key of a local node opens no other.
        let given = if node.control.is_empty() { None } else { node.credentials.given()? };
        let key = given.unwrap_or_else(|| plane.local_node_key().into());
        let urls = addresses.api.iter().chain(&node.control).cloned().collect();
        let settings = node.resolve(
            data,
            Some(atalho_dataplane::Control { urls, key }),
            replica.resolve(),
            &front,
        );
        let node = atalho_dataplane::Node::start(&settings, listeners, &mut registry)?;

        let probes = (plane.readiness(), node.readiness());
        let is_ready = Arc::new(move || probes.0() && probes.1());
        ops::serve(ops, registry, is_ready.clone());
        if stop.until(&*is_ready).await {
            // Nobody may be reading, and that is no reason to stop serving.
            drop(output.result(&addresses, welcome));
            stop.asked().await;
        }
        tokio::task::spawn_blocking(|| drop(node)).await?;
        plane.stop().await;
        Ok(())
    })
}

pub(crate) fn control(
    Control { common, control, replica }: Control,
    output: Output,
) -> anyhow::Result<()> {
    let front = common.front.resolve()?;
    run(async |mut stop| {
        let (api, ops) = (control.bind().await?, common.bind_ops(CONTROL_OPS_PORT).await?);
        let addresses = Addresses::of(None, Some(&api.api), &ops)?;
        let (data, mut registry) = (common.create_data()?, Registry::with_prefix("atalho"));
        let store = control.store.open(control.store.url(&data)).await?;
        let settings = control.resolve(data, NODE_ADDRESS, replica.resolve(), &front).await?;
        let plane = ControlPlane::start(settings, store, api, &mut registry).await?;
        ops::serve(ops, registry, Arc::new(plane.readiness()));
        addresses.announce(output);
        stop.asked().await;
        plane.stop().await;
        Ok(())
    })
}

pub(crate) fn node(Node { common, node, replica }: Node, output: Output) -> anyhow::Result<()> {
    let front = common.front.resolve()?;
    run(async |mut stop| {
        let (data, control) = if node.control.is_empty() {
            (common.data.path()?, None)
        } else {
            let key = node.credentials.key_for(&node.control, &common.data)?;
            (
                common.create_data()?,
                Some(atalho_dataplane::Control { urls: node.control.clone(), key }),
            )
        };
        let (listeners, ops) =
            (Listeners::bind(node.listen, node.threads)?, common.bind_ops(NODE_OPS_PORT).await?);
        let addresses = Addresses::of(Some(&listeners), None, &ops)?;
        let mut registry = Registry::with_prefix("atalho");
        let started = atalho_dataplane::Node::start(
            &node.resolve(data, control, replica.resolve(), &front),
            listeners,
            &mut registry,
        );
        let node = started.map_err(|error| match error {
            atalho_dataplane::StartError::Replica(atalho_snapshot::Error::NoSnapshot(_)) => {
                anyhow::anyhow!(
                    "{error}: give --control to fetch one, or make one with `atalho snapshot build`"
                )
            }
            error => error.into(),
        })?;
        ops::serve(ops, registry, Arc::new(node.readiness()));
        addresses.announce(output);
        stop.asked().await;
        Ok(tokio::task::spawn_blocking(|| drop(node)).await?)
    })
}

fn run(serve: impl AsyncFnOnce(Stop) -> anyhow::Result<()>) -> anyhow::Result<()> {
    atalho_kernel::raise_open_files_limit();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        serve(Stop {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
        .await
    });
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}

struct Stop {
    terminate: Signal,
    interrupt: Signal,
}

impl Stop {
    async fn asked(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
        tracing::info!("stopping");
    }

    /// Waits for `condition`. False if a stop was asked for first.
    async fn until(&mut self, condition: impl Fn() -> bool) -> bool {
        while !condition() {
            if tokio::time::timeout(Duration::from_millis(10), self.asked()).await.is_ok() {
                return false;
            }
        }
        true
    }
}

impl Common {
    async fn bind_ops(&self, default_port: u16) -> anyhow::Result<TcpListener> {
        bind(self.ops.unwrap_or((Ipv4Addr::LOCALHOST, default_port).into()), "--ops").await
    }

    fn create_data(&self) -> anyhow::Result<PathBuf> {
        let path = self.data.path()?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        created.with_context(|| format!("cannot create {}", path.display())).map(|()| path)
    }
}

impl ControlSettings {
    async fn bind(&self) -> anyhow::Result<atalho_controlplane::Listeners> {
        ensure!(
            self.peer_address.is_some() || !self.peer_listen.ip().is_unspecified(),
            "other control planes cannot connect to {}: give --peer-address too",
            self.peer_listen
        );
        let api = bind(self.api_listen, "--api-listen").await?;
        let peers = bind(self.peer_listen, "--peer-listen").await?;
        let peer_address = self.peer_address.clone().unwrap_or(peers.local_addr()?.to_string());
        Ok(atalho_controlplane::Listeners { api, peers, peer_address })
    }
}

impl Addresses {
    fn of(
        node: Option<&Listeners>,
        api: Option<&TcpListener>,
        ops: &TcpListener,
    ) -> std::io::Result<Self> {
        let api = api.map(TcpListener::local_addr).transpose()?.map(url_of);
        Ok(Self {
            listen: node.map(Listeners::address).map(url_of),
            api,
            ops: url_of(ops.local_addr()?),
            sign_in: None,
        })
    }

    fn announce(&self, output: Output) {
        self.api.iter().for_each(|api| tracing::info!("serving the API on {api}"));
        tracing::info!("serving health and metrics on {}", self.ops);
        if output.json {
            drop(output.result(self, ""));
        }
    }
}

async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
}

/// The URL at which this machine reaches one of its own listeners.
fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}
