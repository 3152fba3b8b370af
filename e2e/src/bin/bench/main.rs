//! Measures the release binary on a real control plane. Run it with `cargo run --release --bin bench`.

mod fleet;
mod latency;
mod limits;
mod memory;
mod pods;
mod reloads;
mod report;
mod rollouts;
mod webhook;

use std::path::PathBuf;
use std::process::Command;

use clap::Parser;
use ondelete_e2e::product::{binary, build};
use report::Report;

#[derive(Parser)]
struct Args {
    /// Grow the fleet to this many pods at the end, such as 50000, for one more point of memory
    #[arg(long, value_name = "PODS")]
    largest: Option<usize>,
    /// Run only these parts
    #[arg(long, value_delimiter = ',', default_value = "rollouts,limits,reloads,webhook,small,fleet")]
    parts: Vec<Part>,
    /// Write the JSON here, and not after the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Draw memory against pods, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Part {
    /// Requests, many sets at once, one large set
    Rollouts,
    /// Many sets under one limit, and a freeze
    Limits,
    /// Restarts after a change of configuration
    Reloads,
    /// The admission webhook
    Webhook,
    /// Latency and memory with one set
    Small,
    /// The same among 10,000 pods; it compares with `small`, so it runs that too
    Fleet,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if std::env::var_os("ONDELETE_BIN").is_none() {
        // The harness takes the binary from the environment. A child gets it there without unsafe code.
        let mut again = Command::new(std::env::current_exe()?);
        again.args(std::env::args_os().skip(1)).env("ONDELETE_BIN", build(&["--release"])?);
        std::process::exit(again.status()?.code().unwrap_or(1));
    }
    let mut report = Report::default();
    if args.parts.contains(&Part::Rollouts) {
        rollouts::measure(&mut report);
    }
    if args.parts.contains(&Part::Limits) {
        limits::measure(&mut report);
    }
    if args.parts.contains(&Part::Reloads) {
        reloads::measure(&mut report);
    }
    if args.parts.contains(&Part::Webhook) {
        webhook::measure(&mut report);
    }
    if args.parts.iter().any(|part| matches!(part, Part::Small | Part::Fleet)) {
        let at_scale = args.parts.contains(&Part::Fleet);
        tokio::runtime::Runtime::new()?.block_on(fleet::measure(&mut report, at_scale, args.largest));
    }
    report.add("Stripped release binary", binary().metadata()?.len() as f64 / 1e6, "MB", Some(25.0));

    println!("\n{}", report.table());
    match &args.json {
        Some(file) => std::fs::write(file, format!("{:#}\n", report.json()))?,
        None => println!("{:#}", report.json()),
    }
    args.plot.iter().try_for_each(|file| std::fs::write(file, report.plot()))?;
    anyhow::ensure!(report.all_reached(), "a figure is past its limit");
    Ok(())
}
