//! The little that a decision needs to know of the cluster.
//!
//! A *view* is one object, cut down to the fields that matter: a [`PodView`], a [`SetView`] (a StatefulSet or a
//! DaemonSet), a [`Policy`] or a [`Limit`]. A [`Workload`] is a set with its pods. A [`Snapshot`] is one policy with
//! its workloads, its rivals and the limits, at one moment. It is all that a plan rests on, whether it came from the
//! cache or from a live read.

mod config;
mod containers;
mod drain;
mod images;
mod limit;
mod pod;
mod policy;
mod set;
mod snapshot;
mod starts;

pub use config::{ConfigReading, ResourceReading, SetReading};
pub use containers::{Container, ContainerKind, ContainerState, Containers, Runs};
pub use drain::DrainRequest;
pub use images::Images;
pub use limit::{Limit, Limits, LimitsError};
pub use pod::{Hold, NOT_STARTED, PodView, REVISION_LABEL, Restart, ordinal_in};
pub use policy::{Compiled, InvalidSpec, Policy, Unreadable};
pub use set::{Labels, ON_DELETE, SetView, Workload};
pub use snapshot::{Nodes, Rival, Snapshot, rivals};
pub use starts::Starts;
