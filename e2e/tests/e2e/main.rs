//! ondelete on a real control plane. One binary, so that the tests share that plane.

mod audit;
mod bad_input;
mod broken;
mod budgets;
mod common;
mod demo;
mod harness;
mod rollout;
mod schema;
mod stalls;
mod status;
mod telemetry;
