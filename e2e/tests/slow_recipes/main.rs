//! The recipes whose servers are slow to start, as shipped, on three real members each:
//!
//!     cargo test --test slow_recipes -- --ignored --nocapture

mod members;
mod opensearch;
mod patroni;
mod vault;
