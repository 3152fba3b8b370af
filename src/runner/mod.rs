//! Answers the planner's questions, by asking pods, Jobs and Prometheus. Every doubt is a failure.

mod check;
mod job;
mod pods;
mod probe;
mod prometheus;
mod secrets;
mod tasks;
mod tls;
mod transport;

use std::sync::Arc;

use clap::builder::BoolishValueParser;

use crate::cluster::{Cluster, Writer};
use crate::policy::Lacking;
use crate::telemetry::Metrics;
pub use pods::roles_by_label;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Gates and hooks")]
pub struct StepOptions {
    /// Let policies run commands in their pods
    #[arg(long, env = "ONDELETE_ALLOW_EXEC", value_parser = BoolishValueParser::new())]
    allow_exec: bool,
    /// Let policies start Jobs
    #[arg(long, env = "ONDELETE_ALLOW_JOBS", value_parser = BoolishValueParser::new())]
    allow_jobs: bool,
    /// The Prometheus that policies may query
    #[arg(long, env = "ONDELETE_PROMETHEUS_URL", value_name = "URL", hide_env_values = true, value_parser = prometheus::Server::parse)]
    prometheus_url: Option<prometheus::Server>,
}

pub struct StepRunner {
    pub lacking: Lacking,
    cluster: Cluster,
    writer: Writer,
    metrics: Arc<Metrics>,
    prometheus: Option<prometheus::Server>,
}

impl StepRunner {
    pub fn new(options: StepOptions, cluster: Cluster, writer: Writer, metrics: Arc<Metrics>) -> Self {
        let lacking = Lacking {
            exec: !options.allow_exec,
            jobs: !options.allow_jobs,
            prometheus: options.prometheus_url.is_none(),
        };
        Self { lacking, cluster, writer, metrics, prometheus: options.prometheus_url }
    }
}

/// Why one attempt on one pod failed.
#[derive(Clone, Debug)]
enum Fault {
    /// Nothing was delivered, so another pod may be asked in its place.
    Unreached(String),
    Failed(String),
}

impl Fault {
    fn into_text(self) -> String {
        let (Self::Unreached(text) | Self::Failed(text)) = self;
        text
    }
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self::Failed(text)
    }
}
