//! What the operator tells about itself: metrics, probes and logs.
//!
//! [`Metrics`] count what it does. The gauges about sets and policies are read from the cache at each scrape. [`serve`]
//! answers scrapes and probes, and [`LogOptions`] set up the log.

mod gauges;
mod logs;
mod metrics;
mod server;

pub use logs::LogOptions;
pub use metrics::Metrics;
pub use server::serve;
