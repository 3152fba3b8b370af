//! The command line: a file for each command, and what they share.

mod approve;
mod display;
mod doctor;
mod follow;
mod names;
mod native;
mod output;
mod pause;
mod plan;
mod policy_file;
mod render;
mod repair;
mod report;
mod restart;
mod run;
mod session;
mod skip;
mod status;
mod wait;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cluster::Connection;
use output::Failure;
use session::Session;

/// Rolls OnDelete StatefulSets safely, and keeps their status true.
#[derive(Parser, Debug)]
#[command(name = "ondelete", version, max_term_width = 110)]
#[command(after_help = "Exit codes: 0 yes or done; 1 no; 2 wrong usage, not found, or the cluster could not be asked.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
    /// The namespace [default: that of the context]
    #[arg(short, long, global = true, value_parser = names::namespace, help_heading = "Cluster")]
    namespace: Option<String>,
}

#[derive(Subcommand, Debug)]
enum Command {
    /// Run the operator
    Run(Box<run::Args>),
    /// Show the OnDelete sets, or one set pod by pod, and why it waits
    Status(status::Args),
    /// Wait until every pod of a set is updated and available
    Wait(wait::Args),
    /// Correct a stale currentRevision, if the set is verified
    Repair(repair::Args),
    /// Show the order in which pods would be removed; changes nothing
    Plan(plan::Args),
    /// Stamp the pod template, so that every pod is replaced
    Restart(restart::Args),
    /// Stop removing pods
    Pause(pause::Args),
    /// Go on after a pause
    Resume(pause::Args),
    /// Let a rollout pass the checkpoint that it waits at
    Approve(approve::Args),
    /// Pass over one gate or hook for the present rollout
    Skip(skip::Args),
    /// Explain why a change of a ConfigMap, Secret or template has not reached the pods
    Doctor(doctor::Args),
    /// Print the RolloutPolicy CustomResourceDefinition
    Crd,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs `ondelete` with the arguments of this process.
pub fn main() -> ExitCode {
    let as_plugin =
        std::env::args_os().next().is_some_and(|path| std::path::Path::new(&path).ends_with("kubectl-ondelete"));
    let matches = Cli::command().bin_name(if as_plugin { "kubectl ondelete" } else { "ondelete" }).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // One thread is ample for work that waits on a server, and keeps memory low.
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(dispatch(cli));
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Failure::Error(error.to_string())),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn dispatch(Cli { command, connection, namespace }: Cli) -> Result<(), Failure> {
    let session = async || Session::open(&connection, namespace.clone()).await;
    match command {
        Command::Run(args) => run::run(*args, &connection, namespace.clone()).await,
        Command::Status(args) => status::run(args, session().await?).await,
        Command::Wait(args) => wait::run(args, session().await?).await,
        Command::Repair(args) => repair::run(args, session().await?).await,
        Command::Plan(args) => plan::run(args, &connection, namespace.clone()).await,
        Command::Restart(args) => restart::run(args, session().await?).await,
        Command::Pause(args) => pause::run(args, session().await?, true).await,
        Command::Resume(args) => pause::run(args, session().await?, false).await,
        Command::Approve(args) => approve::run(args, session().await?).await,
        Command::Skip(args) => skip::run(args, session().await?).await,
        Command::Doctor(args) => doctor::run(args, session().await?).await,
        Command::Crd => output::print(&crate::api::crd_yaml().map_err(|error| error.to_string())?),
        Command::Completions { shell } => {
            let mut script: Vec<u8> = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ondelete", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}
