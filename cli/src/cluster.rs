//! `atalho region`.

use atalho_controlplane::region_name;
use atalho_protocol::v1::cluster_client::ClusterClient;
use atalho_protocol::v1::{self};
use clap::{Args, Subcommand};

use crate::client::Api;
use crate::output::{Output, note, titled};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    api: Api,
}

#[derive(Subcommand)]
enum Command {
    /// Let a region join. The store must be replicated there before its control planes start
    Add {
        #[arg(value_parser = region_name)]
        name: String,
    },
    /// List the regions and their slots
    List,
    /// Remove regions, once they have handed their share of the slugs to the others
    Remove {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Vouch that they are gone for good, and do not wait for them. One that still answers is
        /// refused. If one runs out of reach, a slug can be given out twice
        #[arg(long)]
        lost: bool,
    },
}

pub(crate) fn region(Arguments { command, api }: Arguments, output: Output) -> anyhow::Result<()> {
    api.call(async |channel| {
        let mut client = ClusterClient::new(channel);
        let answer = match command {
            Command::Add { name } => client.add_region(v1::AddRegionRequest { name }).await,
            Command::List => client.list_regions(v1::ListRegionsRequest {}).await,
            Command::Remove { names, lost } => {
                client.remove_regions(v1::RemoveRegionsRequest { names, lost }).await
            }
        };
        let answer = answer?.into_inner();
        output.result(&answer, regions(&answer.regions))?;
        for v1::Region { name, state, .. } in &answer.regions {
            match &**state {
                "joining" => note(format_args!(
                    "{name} joins when a control plane starts with --region {name} --join"
                )),
                "leaving" => note(format_args!("keep {name} running until it shows as removed")),
                _ => {}
            }
        }
        Ok(())
    })
}

pub(crate) fn regions(regions: &[v1::Region]) -> String {
    let rows = regions.iter().cloned().map(|region| {
        let v1::Region { name, state, lead, slots, slots_due, lag_seconds, heard_seconds } = region;
        let slots =
            if slots == slots_due { slots.to_string() } else { format!("{slots} of {slots_due}") };
        let state = if lead { state + ", lead" } else { state };
        [name, state, slots, seconds(lag_seconds), seconds(heard_seconds)]
    });
    titled(["REGION", "STATE", "SLOTS", "LAG", "HEARD"], rows)
}

pub(crate) fn seconds(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), |seconds| format!("{seconds:.1}s"))
}
