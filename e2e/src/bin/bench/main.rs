//! Measures the release binary on a real control plane. Run it with `cargo run --release --bin bench`.

mod copies;
mod fleet;
mod installation;
mod largest;
mod latency;
mod limits;
mod memory;
mod overlap;
mod pods;
mod reloads;
mod report;
mod requests;
mod rollouts;
mod small;
mod webhook;

use std::path::PathBuf;
use std::process::Command;

use clap::{Parser, ValueEnum};
use ondelete_e2e::product::{binary, build};
use report::Report;
use tokio::runtime::Runtime;

#[derive(Parser)]
struct Args {
    /// The size of the largest fleet. The default has been run on a machine with 24 GiB
    #[arg(long, value_name = "PODS", default_value_t = 150_000, value_parser = thousands)]
    largest: usize,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// Write the JSON here, and not after the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Draw memory against pods, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Part {
    /// Latency in one set, with and without steps
    Small,
    /// Requests for each pod, and while settled; memory for one set
    Requests,
    /// Turns that are open at once
    Overlap,
    /// Many sets at once, and one large set
    Rollouts,
    /// Many sets under one limit, and a freeze
    Limits,
    /// Restarts after a change of configuration
    Reloads,
    /// The admission webhook
    Webhook,
    /// Latency and memory among 10,000 pods in one namespace
    Fleet,
    /// Memory and processor time for the largest fleet
    Largest,
}

fn thousands(text: &str) -> anyhow::Result<usize> {
    let pods: usize = text.parse()?;
    anyhow::ensure!(pods > 0 && pods.is_multiple_of(10 * largest::PODS_PER_NAMESPACE), "expected a multiple of 1000");
    Ok(pods)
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
    let parts = if args.parts.is_empty() { Part::value_variants() } else { &args.parts };
    for part in parts {
        match part {
            Part::Small => Runtime::new()?.block_on(small::measure(&mut report)),
            Part::Requests => requests::measure(&mut report),
            Part::Overlap => overlap::measure(&mut report),
            Part::Rollouts => rollouts::measure(&mut report),
            Part::Limits => limits::measure(&mut report),
            Part::Reloads => reloads::measure(&mut report),
            Part::Webhook => webhook::measure(&mut report),
            Part::Fleet => Runtime::new()?.block_on(fleet::measure(&mut report)),
            Part::Largest => Runtime::new()?.block_on(largest::measure(&mut report, args.largest)),
        }
    }
    report.add("Stripped release binary", binary().metadata()?.len() as f64 / 1e6, "MB", Some(18.0));

    println!("\n{}", report.table());
    match &args.json {
        Some(file) => std::fs::write(file, format!("{:#}\n", report.json()))?,
        None => println!("{:#}", report.json()),
    }
    args.plot.iter().try_for_each(|file| std::fs::write(file, report.plot()))?;
    anyhow::ensure!(report.all_reached(), "a figure is past its limit");
    Ok(())
}
