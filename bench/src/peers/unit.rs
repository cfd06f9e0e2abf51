//! The unit of a write's cost: the CPU that nginx spends on a fixed redirect with keep-alive.

use super::{Server, system_program};
use crate::Bench;
use crate::process::{Process, free_address};
use crate::workload::Traffic;

pub(crate) struct Unit(Server);

impl Unit {
    pub(crate) fn start(bench: &Bench) -> anyhow::Result<Self> {
        let (address, folder) = (free_address()?, bench.scratch.path());
        let (file, template) =
            (folder.join("fixed.conf"), include_str!("../../peers/nginx-fixed.conf"));
        let text = template.replace("@ADDRESS@", &address.to_string());
        std::fs::write(&file, text.replace("@TARGET@", &bench.dataset.target(0)))?;
        let mut command = system_program("nginx", "nginx-light")?;
        command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(file);
        let process = Process::start(&mut command, Some(bench.server_cpu), folder)?;
        Server::ready("nginx", process, address, &bench.dataset, Some(0)).map(Self)
    }

    /// As the machine runs now.
    pub(crate) fn micros(&self, bench: &Bench) -> anyhow::Result<f64> {
        Ok(self.0.cost(bench, Traffic::KEEP_ALIVE)?.micros_each)
    }
}
