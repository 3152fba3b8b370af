//! ondelete on a real control plane. One binary, so that the tests share that plane.

mod audit;
