//! The fixed lists from which a random policy takes its [`steps`], [`checkpoints`] and [`windows`].
//! A replicated [`store`] has a policy of its own.
//!
//! A checkpoint or window is kept in plain numbers beside its spec, so the oracle needs none of the operator's parsers.

pub mod checkpoints;
pub mod steps;
pub mod store;
pub mod windows;
