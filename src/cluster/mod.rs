//! All talk with the API server.
//!
//! A [`Connection`] opens a [`Cluster`], which sends single requests to the addresses of [`resource`]. Replies are
//! decoded into the small views of [`slim`]. Objects are read in two ways: [`watch`] keeps a [`cache`] that may be
//! behind, and [`read`] asks the server now. They are changed in one way, through the [`Writer`]. Its [`Fence`] holds
//! writes back unless this process has won the [`Election`].

pub mod budgets;
pub mod cache;
mod client;
mod connect;
mod error;
mod event;
pub mod exec;
mod feed;
mod fence;
pub mod informer;
mod lease;
mod limit_watch;
mod object_watch;
pub mod pod_lists;
pub mod port_forward;
pub mod read;
mod request;
pub mod resource;
pub mod slim;
pub mod store;
mod throttle;
pub mod watch;
mod writer;

pub use client::{Cluster, SMALL_PAGE_SIZE};
pub use connect::{ConnectError, Connection};
pub use error::{ApiError, root_cause};
pub use event::Event;
pub use fence::Fence;
pub use lease::Election;
pub use writer::{FIELD_MANAGER, StatusWrite, Writer};
