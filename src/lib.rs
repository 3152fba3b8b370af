//! Safe rollouts and a true status for `OnDelete` StatefulSets.
//!
//! The product is the `ondelete` binary. This library has no other interface than [`main`].

mod api;
mod cli;
mod cluster;
mod operator;
mod plan;
mod reload;
mod steps;
mod telemetry;
mod text;

pub use cli::main;
