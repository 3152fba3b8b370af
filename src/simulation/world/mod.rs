//! A model of everything outside the operator.
//!
//! The [`cluster`] holds the true objects: policies, [`nodes`], and each [`set`] with its controller and its pods. A
//! [`pod`] starts and ends as its kubelet would make it, with its set's [`secret`].
//! The [`application`] runs in the pods and answers roles, gates
//! and hooks; in some histories a replicated [`store`] does. The operator reaches all of them through the [`server`], which injects faults and has the oracle judge
//! each write. The [`drainers`] and the sets' controllers reach the pods through the operator's [`webhook`].

pub mod application;
pub mod cluster;
mod drainers;
pub mod nodes;
pub mod pod;
pub mod seat;
pub mod secret;
pub mod server;
pub mod set;
pub mod store;
pub mod store_steps;
mod webhook;
