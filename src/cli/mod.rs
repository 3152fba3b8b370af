//! The command line: a file for each command.

mod output;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::cluster::Connection;
use output::Failure;

/// Rolls OnDelete StatefulSets safely, and keeps their status true.
#[derive(Parser, Debug)]
#[command(name = "ondelete", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand, Debug)]
enum Command {
    /// Run the operator
    Run(run::Args),
    /// Print the RolloutPolicy CustomResourceDefinition
    Crd,
}

/// Runs `ondelete` with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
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

async fn dispatch(cli: Cli) -> Result<(), Failure> {
    match cli.command {
        Command::Run(args) => run::run(args, &cli.connection).await,
        Command::Crd => output::print(&crate::api::crd_yaml()?),
    }
}
