//! The manual's examples, on a real control plane.

mod blocks;
mod fragments;
mod manifests;
#[path = "../../../../tests/manual/pages.rs"]
mod pages;
mod tutorial;
