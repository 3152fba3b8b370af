//! The RolloutPolicy, the RolloutProcedure and the RolloutLimit as they are stored. The CRDs are generated from these
//! types, so they change only by addition.
//!
//! People write the [`PolicySpec`]: a target, [`Checkpoint`]s, [`Window`]s, [`Role`]s, and the [`Step`]s that are its
//! gates and hooks. The operator writes the [`PolicyStatus`]. Durations, amounts and templates stay text here, and
//! `policy` compiles them.
//!
//! The doc comments of stored types and their fields become the descriptions of `kubectl explain`.

mod actions;
mod config;
mod coverage;
mod crd;
mod hints;
mod history;
mod limit;
mod memory;
mod notification;
mod pacing;
mod procedure;
mod selector;
mod spec;
mod status;
mod steps;
mod values;

pub use actions::*;
pub use config::*;
pub use coverage::*;
pub use crd::{crd, crds_yaml, procedure_crd};
pub use hints::*;
pub use history::*;
pub use limit::*;
pub use memory::*;
pub use notification::*;
pub use pacing::*;
pub use procedure::*;
pub use selector::{Selector, SelectorError};
pub use spec::*;
pub use status::*;
pub use steps::*;
pub use values::*;

pub const API_VERSION: &str = "ondelete.dev/v1";
pub const POLICY_KIND: &str = "RolloutPolicy";
pub const PROCEDURE_KIND: &str = "RolloutProcedure";
pub const LIMIT_KIND: &str = "RolloutLimit";
/// On a target; compared with `spec.release`.
pub const RELEASE_ANNOTATION: &str = "ondelete.dev/release";
/// On a policy: `<rollout id>/<step>` or `<pod UID>/<step>`, separated by commas.
pub const SKIP_ANNOTATION: &str = "ondelete.dev/skip";
/// On a pod: asks for a restart of that pod.
pub const RESTART_ANNOTATION: &str = "ondelete.dev/restart";
/// On a pod: keeps it from being removed.
pub const HOLD_ANNOTATION: &str = "ondelete.dev/hold";
/// On a workload: a change of configuration restarts nothing until this is removed.
pub const HOLD_RELOAD_ANNOTATION: &str = "ondelete.dev/hold-reload";
/// On a policy, followed by a pod's UID: `<first refusal>,<last refusal>` of that pod's eviction.
pub const DRAIN_ANNOTATION_PREFIX: &str = "drain.ondelete.dev/";
/// Held while clean-up is owed.
pub const FINALIZER: &str = "ondelete.dev/clean-up";
/// On a policy: `<rollout id>/<checkpoint>`.
pub const APPROVED_ANNOTATION: &str = "ondelete.dev/approved";
