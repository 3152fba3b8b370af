//! Metrics, probes and logs.

mod gauges;
mod logs;
mod metrics;
mod server;

pub use logs::LogOptions;
pub use metrics::Metrics;
pub use server::serve;
