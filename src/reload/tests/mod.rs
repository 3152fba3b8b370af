//! Tests of the pure core, in a small world that applies its patches.

mod content;
mod kinds;
mod marks;
mod opting_in;
mod property;
mod reading;
mod timing;
pub mod world;
