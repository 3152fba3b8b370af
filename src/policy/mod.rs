//! Checks a policy's spec, and turns its text into values.

pub mod expect;
mod validate;
pub mod variables;

pub use validate::{Lacking, validate_steps};
