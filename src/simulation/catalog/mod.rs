//! The fixed lists from which a random policy takes its [`steps`], [`checkpoints`] and [`windows`].
//!
//! A checkpoint or window is kept in plain numbers beside its spec, so the oracle needs none of the operator's parsers.

pub mod checkpoints;
pub mod steps;
pub mod windows;
