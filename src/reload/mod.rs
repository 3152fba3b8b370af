//! Restarts a workload when a ConfigMap or Secret that it uses changes.
//!
//! A *workload* is a Deployment, StatefulSet or DaemonSet, and its annotations give its *wishes*. A *source* is a
//! ConfigMap or Secret. The workload carries a *record* with a digest of each source, made with a secret *key*. When a
//! digest no longer matches, a *stamp* is written into the pod template, and the workload's own controller replaces the
//! pods.
//!
//! The watches of `store` say when to look, `queue` and `schedule` say in which order, `reconcile` does the I/O, and
//! `decide` is pure. A `freeze` puts restarts off.

pub mod annotations;
mod decide;
mod freeze;
mod key;
mod queue;
mod reconcile;
pub mod record;
mod schedule;
pub mod source;
mod stamp;
mod store;
mod survey;
#[cfg(test)]
mod tests;
pub mod usage;
pub mod workload;

use std::time::Duration;

use clap::builder::BoolishValueParser;

use crate::api::DurationText;
pub use reconcile::matching_names;
pub use schedule::Reloader;
use source::SourceKind;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Configuration restarts")]
pub struct ReloadOptions {
    /// Restart annotated workloads when their ConfigMaps or Secrets change
    #[arg(long, env = "ONDELETE_RELOAD", value_parser = BoolishValueParser::new())]
    pub reload: bool,
    /// Treat every workload as annotated, unless it has reloader.stakater.com/auto: "false"
    #[arg(long, env = "ONDELETE_AUTO_RELOAD_ALL", value_parser = BoolishValueParser::new())]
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
    /// The least time between two restarts of one workload
    #[arg(long, env = "ONDELETE_RELOAD_MIN_INTERVAL", default_value = "30s", value_name = "DURATION", value_parser = DurationText::flag)]
    pub reload_min_interval: Duration,
    /// The most restarts in a minute, of all workloads together
    #[arg(long, env = "ONDELETE_RELOAD_MAX_PER_MINUTE", default_value = "120", value_name = "COUNT")]
    pub reload_max_per_minute: std::num::NonZeroUsize,
}

/// What a restart changes in the pod template.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    Annotations,
    EnvVars,
}
