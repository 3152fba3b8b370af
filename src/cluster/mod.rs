//! All talk with the API server.

pub mod cache;
mod client;
mod connect;
mod error;
pub mod exec;
mod fence;
mod lease;
mod members;
pub mod read;
pub mod resource;
mod slim;
pub mod watch;
mod writer;

pub use client::Cluster;
pub use connect::Connection;
pub use error::{ApiError, root_cause};
pub use fence::{Fence, Moment};
pub use lease::Election;
pub use writer::{Event, FIELD_MANAGER, StatusWrite, Writer};
