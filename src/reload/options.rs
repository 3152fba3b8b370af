//! The flags of `ondelete run --reload`.

use std::time::Duration;

use clap::ArgAction;
use clap::builder::BoolishValueParser;

use super::scope::Scope;
use super::source::SourceKind;
use super::workload::WorkloadKind;
use crate::api::DurationText;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Configuration restarts")]
pub struct ReloadOptions {
    /// Follow ConfigMaps and Secrets, for annotated workloads and for policies that cover Config
    #[arg(long, env = "ONDELETE_RELOAD", value_parser = BoolishValueParser::new())]
    pub reload: bool,
    /// Treat every workload as annotated, unless it has reloader.stakater.com/auto: "false"
    #[arg(long, env = "ONDELETE_AUTO_RELOAD_ALL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub auto_reload_all: bool,
    /// What a restart changes in the pod template
    #[arg(long, env = "ONDELETE_RELOAD_STRATEGY", default_value = "annotations", value_name = "STRATEGY")]
    pub reload_strategy: Strategy,
    /// Changes within this time make one restart
    #[arg(long, env = "ONDELETE_RELOAD_DELAY", default_value = "2s", value_name = "DURATION", value_parser = DurationText::flag)]
    pub reload_delay: Duration,
    /// The kinds of resource to watch
    #[arg(
        long,
        env = "ONDELETE_RELOAD_KINDS",
        default_value = "configmaps,secrets",
        value_name = "KINDS",
        value_delimiter = ','
    )]
    pub reload_kinds: Vec<SourceKind>,
    /// The kinds of workload to restart
    #[arg(
        long,
        env = "ONDELETE_RELOAD_WORKLOADS",
        default_value = "deployments,statefulsets,daemonsets",
        value_name = "KINDS",
        value_delimiter = ','
    )]
    pub reload_workloads: Vec<WorkloadKind>,
    /// Restart when a listed or optional resource appears
    #[arg(long, env = "ONDELETE_RELOAD_ON_CREATE", default_value = "true", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub reload_on_create: bool,
    #[command(flatten)]
    pub scope: Scope,
    /// The least time between two restarts of one workload
    #[arg(long, env = "ONDELETE_RELOAD_MIN_INTERVAL", default_value = "30s", value_name = "DURATION", value_parser = DurationText::flag)]
    pub reload_min_interval: Duration,
    /// The most restarts in a minute, of all workloads together
    #[arg(long, env = "ONDELETE_RELOAD_MAX_PER_MINUTE", default_value = "120", value_name = "COUNT")]
    pub reload_max_per_minute: std::num::NonZeroUsize,
}

impl ReloadOptions {
    /// Whether a workload of this kind needs no annotation. Nobody expects a Job to start that they did not ask for.
    pub fn follows_all(&self, kind: WorkloadKind) -> bool {
        self.auto_reload_all && kind != WorkloadKind::CronJob
    }
}

/// What a restart changes in the pod template.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    Annotations,
    EnvVars,
}
