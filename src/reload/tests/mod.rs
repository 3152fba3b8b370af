//! Tests of the pure core, in a small world that applies its patches.

mod content;
mod marks;
mod opting_in;
mod property;
mod timing;
mod world;
