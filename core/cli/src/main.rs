//! The `plimsoll` binary: flags, wiring and rendering.

mod api;
mod catalog;
mod cleanup;
mod clouds;
mod doctor;
mod explain;
mod flags;
#[cfg(test)]
mod fuzz;
mod import;
mod inputs;
mod lease;
mod output;
mod plan;
mod recommend;
mod run;
mod series;
#[cfg(feature = "docker")]
mod serve_docker;
mod simulate;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use plimsoll_objects::InputError;

/// A Kubernetes autoscaler for nodes and pods.
///
/// Try `plimsoll demo`, which needs no cluster, or `plimsoll plan`, which reads yours and changes nothing.
/// Flags with no command mean `run`, as in a Deployment of Cluster Autoscaler.
#[derive(Parser)]
#[command(name = "plimsoll", bin_name = "plimsoll", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Scale a cluster
    Run(run::RunArgs),
    /// Show what would be done and why, for the live cluster or for files; changes nothing
    Plan(plan::PlanArgs),
    /// Show the requests that workloads' usage calls for, and the bill once nodes are repacked; changes nothing
    Recommend(recommend::RecommendArgs),
    /// Say why a pod waits or a node stays, or how an HPA, PodScaler or VPA decides
    Explain(explain::ExplainArgs),
    /// Play days of load in seconds, in virtual time, and compare settings
    Simulate(simulate::SimulateArgs),
    /// Play a built-in scenario and tell what happened; needs no cluster
    Demo(simulate::DemoArgs),
    /// Print just what planning needs of the cluster, with no environment values, arguments or secrets
    Snapshot(inputs::snapshot::SnapshotArgs),
    /// Print the types that the cloud offers open groups, or its commitments, as objects for `plan -f`
    Catalog(catalog::CatalogArgs),
    /// Check rights, the cloud, other autoscalers and group settings for `run` with these flags
    Doctor(doctor::DoctorArgs),
    /// Move from another autoscaler
    #[command(subcommand)]
    Import(import::Import),
    /// Undo every mark of Plimsoll's in the cluster, so that it can be removed
    Cleanup(cleanup::CleanupArgs),
    /// Serve the Docker provider over externalgrpc, to a Plimsoll that runs inside a local cluster
    #[cfg(feature = "docker")]
    ServeDocker(serve_docker::ServeDockerArgs),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}

impl Command {
    fn execute(self) -> Result<()> {
        match self {
            Self::Run(args) => block_on(run::run(args)),
            Self::Plan(args) => block_on(plan::plan(args)),
            Self::Recommend(args) => block_on(recommend::recommend(args)),
            Self::Explain(args) => block_on(explain::explain(args)),
            Self::Simulate(args) => simulate::simulate(args),
            Self::Demo(args) => simulate::demo(args),
            Self::Snapshot(args) => block_on(inputs::snapshot::snapshot(args)),
            Self::Catalog(args) => block_on(catalog::catalog(args)),
            Self::Doctor(args) => block_on(doctor::doctor(args)),
            Self::Import(args) => block_on(import::import(args)),
            Self::Cleanup(args) => block_on(cleanup::cleanup(args)),
            #[cfg(feature = "docker")]
            Self::ServeDocker(args) => block_on(serve_docker::serve(args)),
            Self::Crds => Ok(io::stdout().write_all(plimsoll_objects::crds().as_bytes())?),
            Self::Completion { shell } => {
                // The generator panics if it cannot write, so it is not given the pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
    }
}

/// The runtime has two workers on any machine, because they mostly wait and each thread costs memory.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn main() -> ExitCode {
    let cli = Cli::parse_from(flags::arguments(std::env::args_os(), Command::has_subcommand));
    let Err(error) = cli.command.execute() else { return ExitCode::SUCCESS };
    let io_kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    let json_kind = error.downcast_ref::<serde_json::Error>().and_then(serde_json::Error::io_error_kind);
    if io_kind.or(json_kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if !error.is::<run::Logged>() {
        output::report("error", format_args!("{error:#}"));
    }
    let is_bad_input = error
        .chain()
        .any(|cause| cause.is::<InputError>() || cause.is::<recommend::BadUsageFile>() || cause.is::<flags::BadFlag>());
    ExitCode::from(if is_bad_input { 2 } else { 1 })
}
