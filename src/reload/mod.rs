//! Follows the ConfigMaps and Secrets that workloads use, and restarts a workload when one changes.
//!
//! A *workload* is an object with a pod template, and its annotations give its *wishes*. A *source* is a ConfigMap,
//! Secret or SecretProviderClass. The workload carries a *record* with a digest of each source, made with a secret
//! *key*. When a digest no longer matches, a *stamp* is written into the pod template, and the workload's own
//! controller replaces the pods.
//!
//! The watches of `store` say when to look, `queue` and `schedule` say in which order, `reconcile` does the I/O, and
//! `decide` is pure. A `freeze` puts restarts off, and under the rate limit they wait in `line`.
//!
//! A set whose policy covers `Config` is `covered`: it gets neither record nor stamp, and its policy gets a `reading`.

pub mod annotations;
mod content;
mod covered;
pub mod cron_job;
mod decide;
mod freeze;
mod key;
mod line;
mod listed;
mod options;
mod queue;
mod reading;
mod reconcile;
pub mod record;
mod revisions;
mod schedule;
mod scope;
mod secrets_store;
mod selector;
pub mod source;
mod stamp;
mod store;
mod survey;
#[cfg(test)]
mod tests;
pub mod usage;
pub mod wishes;
pub mod workload;

pub use options::{ReloadOptions, Strategy};
pub use reconcile::matching_names;
pub use schedule::Reloader;
