//! Safe rollouts and a true status for `OnDelete` StatefulSets.
//!
//! The product is the `ondelete` binary. This library has no other interface than [`main`].

mod admission;
mod api;
mod backoff;
mod cli;
mod cluster;
#[cfg(test)]
mod fuzz;
mod model;
mod operator;
mod plan;
mod policy;
mod reconcile;
mod reload;
mod runner;
#[cfg(test)]
mod simulation;
mod telemetry;
mod text;

pub use cli::main;
