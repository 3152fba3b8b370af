//! The operator's side of a history: a worker for each policy, its cache, and its running steps.

pub mod executor;
pub mod inquiries;
pub mod watches;
