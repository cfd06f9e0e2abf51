//! `atalho up`, `control` and `node`: bind, start, say where, and stop cleanly on a signal.

mod certificates;
mod ops;
mod ports;
mod settings;
mod setup;
mod supervisor;
mod welcome;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use atalho_controlplane::ControlPlane;
use clap::Args;
use prometheus_client::registry::Registry;

use crate::args::Data;
use crate::output::Output;
use certificates::Certificates;
use ports::Ports;
use settings::{ControlSettings, FrontSettings, NodeSettings, ReplicaSettings, address};
pub(crate) use settings::{SchemeList, ShardSize};
pub(crate) use setup::Setup;
use supervisor::{Probes, Stop};

/// Its name in the data folder.
pub(crate) const DENY_FILE: &str = "deny.txt";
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
    /// PEM files that each hold a chain and its key, or folders of them. Changes are picked up
    #[arg(id = "tls.certificates", long = "tls-certificates", env = "ATALHO_TLS_CERTIFICATES")]
    #[arg(value_name = "LIST", value_delimiter = ',')]
    certificates: Vec<PathBuf>,
    #[command(flatten)]
    front: FrontSettings,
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

impl Up {
    /// What must hold before a port is opened. Returns the other control planes that its node follows.
    fn check(&self) -> anyhow::Result<atalho_dataplane::Control> {
        ensure!(
            self.control.feeds,
            "`up` feeds its own node; for feed.enabled = false, run `control`"
        );
        self.node.upstream_of_up()
    }
}

pub(crate) fn up(all: Up, output: Output) -> anyhow::Result<()> {
    let mut upstream = all.check()?;
    all.control.check()?;
    let Up { common, control, node, replica } = all;
    let front = common.front.resolve()?;
    let certificates = Certificates::load(&common.certificates)?;
    run(async move |mut stop| {
        let mut ports = Ports::new(Some(&node), Some(&control), &certificates)?;
        let listeners = ports.for_node(&node)?;
        let api = ports.for_control(&control).await?;
        let ops = ports.for_ops(common.ops, NODE_OPS_PORT).await?;
        let mut addresses = ports.addresses;
        let data = common.data.create()?;
        let mut registry = Registry::with_prefix("atalho");

        let own_api = ports::url_of(api.api.local_addr()?);
        let store = control.store.open(control.store.url(&data)).await?;
        let settings =
            control.resolve(data.clone(), listeners.address(), replica.resolve(), &front).await?;
        let public_url = settings.public_url.to_string();
        let plane = ControlPlane::start(settings, store, api, &mut registry).await?;
        let admin_key = std::fs::read_to_string(data.join(ControlPlane::ADMIN_KEY_FILE)).ok();
        // Under systemd the link would go into the journal, which more people can read.
        let admin_key = admin_key.filter(|_| std::env::var_os("NOTIFY_SOCKET").is_none());
        let code = admin_key.and_then(|key| plane.sign_in_code(key.trim()));
        addresses.sign_in =
            addresses.api.as_ref().zip(code).map(|(api, code)| format!("{api}/#{code}"));
        let welcome = welcome::text(&addresses, &public_url, &data, common.data.is_default());

        // Its own control plane comes first. The key of a local node opens no other.
        upstream.urls.insert(0, own_api);
        if upstream.key.is_empty() {
            upstream.key = plane.local_node_key().into();
        }
        let settings = node.resolve(data.clone(), Some(upstream), replica.resolve(), &front);
        let node = atalho_dataplane::Node::start(&settings, listeners, &mut registry)?;

        let plane_is_ready = plane.readiness();
        let node_is_ready = node.readiness();
        let probes = Probes {
            is_ready: Arc::new(move || plane_is_ready() && node_is_ready()),
            is_alive: Arc::new(node.liveness()),
        };
        ops::serve(ops, registry, ops::Process { data, certificates, probes: probes.clone() });
        if stop.until(&*probes.is_ready).await {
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
    control.check()?;
    let front = common.front.resolve()?;
    let certificates = Certificates::load(&common.certificates)?;
    run(async |mut stop| {
        let mut ports = Ports::new(None, Some(&control), &certificates)?;
        let api = ports.for_control(&control).await?;
        let ops = ports.for_ops(common.ops, CONTROL_OPS_PORT).await?;
        let addresses = ports.addresses;
        let data = common.data.create()?;
        let mut registry = Registry::with_prefix("atalho");
        let store = control.store.open(control.store.url(&data)).await?;
        let settings =
            control.resolve(data.clone(), NODE_ADDRESS, replica.resolve(), &front).await?;
        let plane = ControlPlane::start(settings, store, api, &mut registry).await?;
        let probes = Probes { is_ready: Arc::new(plane.readiness()), is_alive: Arc::new(|| true) };
        ops::serve(ops, registry, ops::Process { data, certificates, probes });
        addresses.announce(output);
        stop.asked().await;
        plane.stop().await;
        Ok(())
    })
}

pub(crate) fn node(Node { common, node, replica }: Node, output: Output) -> anyhow::Result<()> {
    let front = common.front.resolve()?;
    let certificates = Certificates::load(&common.certificates)?;
    run(async |mut stop| {
        let upstream = node.upstream(&common.data)?;
        let data = if upstream.is_some() { common.data.create()? } else { common.data.path()? };
        let mut ports = Ports::new(Some(&node), None, &certificates)?;
        let listeners = ports.for_node(&node)?;
        let ops = ports.for_ops(common.ops, NODE_OPS_PORT).await?;
        let addresses = ports.addresses;
        let mut registry = Registry::with_prefix("atalho");
        let settings = node.resolve(data.clone(), upstream, replica.resolve(), &front);
        let node = atalho_dataplane::Node::start(&settings, listeners, &mut registry).map_err(|error| match error {
            atalho_dataplane::StartError::Replica(atalho_snapshot::Error::NoSnapshot(_)) => {
                anyhow::anyhow!(
                    "{error}: give --control to fetch one, or make one with `atalho snapshot build`"
                )
            }
            error => error.into(),
        })?;
        let probes =
            Probes { is_ready: Arc::new(node.readiness()), is_alive: Arc::new(node.liveness()) };
        ops::serve(ops, registry, ops::Process { data, certificates, probes });
        addresses.announce(output);
        stop.asked().await;
        Ok(tokio::task::spawn_blocking(|| drop(node)).await?)
    })
}

fn run(serve: impl AsyncFnOnce(Stop) -> anyhow::Result<()>) -> anyhow::Result<()> {
    atalho_kernel::raise_open_files_limit();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async { serve(Stop::listen()?).await });
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}
