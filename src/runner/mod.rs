//! Runs the steps that the planner requests, against pods, Jobs and Prometheus. Every doubt is a failure.
//!
//! The [`StepRunner`] takes a `StepRequest` and gives a `StepResult`. For each request it builds a `StepContext`: the
//! live pods, and the values of the variables. `gates`, `hooks` and `roles` work within that context. They run checks,
//! and a check sends a `probe` to each of its pods, or a query to `prometheus`. A hook may run a `job` instead. The
//! `preflight` only looks up what hooks name. A `trial` asks all that can be asked, for a person to read.

mod allowance;
mod attempt;
mod check;
mod context;
mod disclosed;
mod endpoint;
mod error;
mod gates;
mod hooks;
mod intake;
mod job;
mod pods;
mod poll;
mod preflight;
mod probe;
mod probe_error;
mod prometheus;
mod recent_pods;
mod request;
mod response;
mod roles;
mod secrets;
mod tls;
mod tokens;
mod transport;
mod trial;

use std::sync::Arc;

use clap::builder::BoolishValueParser;
use jiff::SignedDuration;

use crate::cluster::{Cluster, Writer};
use crate::plan::{StepRequest, StepResult, Task};
use crate::policy::Capabilities;
use crate::telemetry::Metrics;
use allowance::Allowance;
use context::StepContext;
use disclosed::Disclosed;
pub use endpoint::{Endpoint, PostError};
use error::failure;
use hooks::HookAttempt;
use job::JobError;
pub use prometheus::Server as PrometheusServer;
pub use recent_pods::RecentPods;
pub use roles::roles_by_label;
use tokens::Tokens;
pub use trial::{Finding, Outcome, Selection};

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
    /// How HTTP requests reach the pods
    #[arg(long, env = "ONDELETE_POD_ACCESS", value_name = "HOW", default_value = "direct")]
    pod_access: PodAccess,
}

impl StepOptions {
    /// For a person, whose own rights are the only limit.
    pub fn unrestricted(pod_access: PodAccess, prometheus_url: Option<prometheus::Server>) -> Self {
        Self { allow_exec: true, allow_jobs: true, prometheus_url, pod_access }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum PodAccess {
    /// By their addresses
    Direct,
    /// Through the API server, as kubectl port-forward does
    PortForward,
}

/// Runs the steps of all policies. Between requests it remembers only the tokens of logins, and what to hide.
pub struct StepRunner {
    pub capabilities: Capabilities,
    cluster: Cluster,
    writer: Writer,
    metrics: Arc<Metrics>,
    prometheus: Option<prometheus::Server>,
    pod_access: PodAccess,
    allowance: Allowance,
    tokens: Tokens,
    disclosed: Disclosed,
}

impl StepRunner {
    /// `others` says what the process can do apart from steps.
    pub fn new(
        options: StepOptions,
        others: Capabilities,
        cluster: Cluster,
        writer: Writer,
        metrics: Arc<Metrics>,
    ) -> Self {
        let capabilities = Capabilities {
            exec: options.allow_exec,
            jobs: options.allow_jobs,
            prometheus: options.prometheus_url.is_some(),
            ..others
        };
        Self {
            capabilities,
            cluster,
            writer,
            metrics,
            prometheus: options.prometheus_url,
            pod_access: options.pod_access,
            allowance: Allowance::default(),
            tokens: Tokens::default(),
            disclosed: Disclosed::default(),
        }
    }

    /// Carries out one request. Whatever goes wrong becomes the result's `failure`.
    pub async fn run(&self, request: &StepRequest, recent: &RecentPods) -> StepResult {
        let StepRequest { task, scope, .. } = request;
        let mut context = match StepContext::read(self, scope, recent).await {
            Ok(context) => context,
            Err(error) => {
                let failure = failure(first_gate(task).unwrap_or("the pods"), error);
                return StepResult { failure: Some(failure), inconclusive: true, ..StepResult::default() };
            }
        };
        let outcome = match task {
            Task::Roles => return StepResult::of_roles(context.roles().await, &scope.members),
            Task::Gates { gates, .. } => context.run_gates_and_read_roles(gates).await,
            Task::Subject { gates, hooks } => context.ask_last_questions(gates, hooks).await,
            Task::Preflight(hooks) => context.resolve_hooks(hooks).await,
            Task::Checks { gates, hooks } => context.run_checks_after_edit(gates, hooks).await,
            Task::Hook { step, before_pod, job } => {
                context.run_hook(HookAttempt { step, before_pod: *before_pod, job_name: job.as_deref() }).await
            }
            Task::StopJob(name) => {
                let stopped = job::stop(self, &scope.policy.namespace, name).await;
                context.result.inconclusive = stopped.as_ref().is_err_and(JobError::may_pass);
                stopped.map_err(|error| failure(name, error))
            }
        };
        let age = SignedDuration::try_from(context.asked_at.elapsed()).unwrap_or_default();
        StepResult { failure: outcome.err(), age, ..context.result }
    }
}

fn first_gate(task: &Task) -> Option<&str> {
    match task {
        Task::Gates { gates, .. } | Task::Subject { gates, .. } => gates.first().map(|gate| gate.name.as_str()),
        _ => None,
    }
}
