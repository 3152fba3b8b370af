//! The command line. Each command has a file of its name, and the other files hold what the commands share.
//!
//! A person types a `Name`, such as `sts/db` or `rop/db`. A `Session` is the connection to the cluster and the chosen
//! namespace. It reads the sets, pods, policies and nodes that bear on the name into an `Inventory`. Each set that the
//! name stands for becomes a `FoundSet`: the set and its pods, with the snapshot that its policy is planned from.
//!
//! A `Report` says where one `FoundSet` stands, as the operator's own planner judges it. A `Follower` keeps reports up
//! to date through watches. `display` lays reports out, `render` puts the planner's preview into words, and `output`
//! prints. A command that does not succeed returns a `Failure`, which decides the exit code.

mod approve;
mod catalog;
mod check;
mod display;
mod doctor;
mod failure;
mod follow;
mod freeze;
mod history;
mod init;
mod inventory;
mod lookup;
mod names;
mod native;
mod output;
mod pause;
mod plan;
mod policy_file;
mod procedures;
mod render;
mod repair;
mod report;
mod restart;
mod run;
mod session;
mod skip;
mod status;
mod subject;
mod versions;
mod wait;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cluster::Connection;
use failure::Failure;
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
    /// Print a policy that fits a set; changes nothing
    Init(init::Args),
    /// List the built-in procedures, or show one
    Procedures(procedures::Args),
    /// Show the OnDelete sets, or one set pod by pod, and why it waits
    Status(status::Args),
    /// Wait until every pod of a set is updated and available
    Wait(wait::Args),
    /// Correct a stale currentRevision, if the set is verified
    Repair(repair::Args),
    /// Show the order in which pods would be removed; changes nothing
    Plan(subject::Subject),
    /// Ask the roles and gates now, and resolve the hooks; changes nothing
    Check(check::Args),
    /// Restart every pod of a workload, or one pod through its gates and hooks
    Restart(restart::Args),
    /// Stop removing pods
    Pause(pause::Args),
    /// Go on after a pause
    Resume(pause::Args),
    /// Stop every rollout of a namespace, or of the cluster, before its next pod
    Freeze(freeze::Args),
    /// End a freeze
    Thaw(freeze::ScopeArgs),
    /// Show a policy's last rollouts, and the way back to its last good revision
    History(history::Args),
    /// Let a rollout pass the checkpoint that it waits at
    Approve(approve::Args),
    /// Pass over one gate or hook for the present rollout, or for one pod's restart or drain
    Skip(skip::Args),
    /// Explain why a change of a ConfigMap, Secret or template has not reached the pods
    Doctor(doctor::Args),
    /// Print the CustomResourceDefinitions
    Crd,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs `ondelete` with the arguments of this process.
pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(program_name()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match execute(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

/// The help names the program as it was typed, which may be through kubectl.
fn program_name() -> &'static str {
    match std::env::args_os().next() {
        Some(path) if Path::new(&path).ends_with("kubectl-ondelete") => "kubectl ondelete",
        _ => "ondelete",
    }
}

fn execute(cli: Cli) -> Result<(), Failure> {
    // One thread is ample for work that waits on a server, and keeps memory low.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::error)?;
    let outcome = runtime.block_on(dispatch(cli));
    runtime.shutdown_background();
    outcome
}

async fn dispatch(Cli { command, connection, namespace }: Cli) -> Result<(), Failure> {
    let session = async || Session::open(&connection, namespace.clone()).await;
    match command {
        Command::Run(args) => run::run(*args, &connection, namespace.clone()).await,
        Command::Init(args) => init::run(args, session().await?).await,
        Command::Procedures(args) => procedures::run(args, &connection).await,
        Command::Status(args) => status::run(args, session().await?).await,
        Command::Wait(args) => wait::run(args, session().await?).await,
        Command::Repair(args) => repair::run(args, session().await?).await,
        Command::Plan(args) => plan::run(args, &connection, namespace.clone()).await,
        Command::Check(args) => check::run(args, &connection, namespace.clone()).await,
        Command::Restart(args) => restart::run(args, session().await?).await,
        Command::Pause(args) => pause::pause(args, session().await?).await,
        Command::Resume(args) => pause::resume(args, session().await?).await,
        Command::Freeze(args) => freeze::freeze(args, namespace.as_deref(), session().await?).await,
        Command::Thaw(args) => freeze::thaw(args, namespace.as_deref(), session().await?).await,
        Command::History(args) => history::run(args, session().await?).await,
        Command::Approve(args) => approve::run(args, session().await?).await,
        Command::Skip(args) => skip::run(args, session().await?).await,
        Command::Doctor(args) => doctor::run(args, session().await?).await,
        Command::Crd => output::print(&crate::api::crds_yaml().map_err(Failure::error)?),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    let mut script: Vec<u8> = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ondelete", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}
