//! A real Kubernetes control plane on loopback, a stand-in kubelet, and an audit of all that ondelete does there.
//!
//! A test is a [`scenario`]. Objects are plain JSON. Helpers panic with the cause, unless their name begins with `try_`.

pub mod api;
pub mod audit;
mod crd;
pub mod fixtures;
pub mod identity;
pub mod kubelet;
pub mod members;
pub mod objects;
pub mod plane;
pub mod process;
pub mod product;
pub mod prometheus;
pub mod proxy;
pub mod receiver;
pub mod released;
mod rollouts;
mod scenario;
mod signals;
pub mod tools;
pub mod wait;
pub mod watch;
pub mod webhook;

pub use api::{Api, BUDGET, EVENT, Kind, LIMIT, NODE, POD, POLICY, PROCEDURE, SET};
pub use fixtures::{disruption_budget, limit, merged, policy, stateful_set};
pub use identity::{Identity, Scope};
pub use kubelet::{ExecCall, Exit, Fate, Hold, Image, Kubelet, Placement, Script, Stage};
pub use objects::Object;
pub use plane::Plane;
pub use process::{Output, Process, Signal};
pub use product::Operator;
pub use scenario::{Cluster, Scenario, scenario, scenario_on};
pub use serde_json::{Value, json};
pub use wait::{eventually, until};

/// A path in the checkout.
pub fn repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
