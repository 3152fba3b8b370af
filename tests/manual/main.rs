//! Holds the manual's links and reference tables to the code.

mod commands;
mod fields;
mod links;
mod metrics;
mod pages;
mod reasons;
mod tables;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::Path;
use std::process::Command;

use regex::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

/// What the program prints for these arguments.
fn ondelete(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_ondelete")).args(arguments).env_clear().output().unwrap();
    assert!(output.status.success(), "ondelete {arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The first group of each match.
fn captures(pattern: &str, text: &str) -> Vec<String> {
    // A debug build takes longer to compile a pattern than to search the whole manual with it.
    thread_local!(static COMPILED: RefCell<BTreeMap<String, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        let regex = compiled.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).unwrap());
        regex.captures_iter(text).map(|found| found[1].to_owned()).collect()
    })
}

#[track_caller]
fn assert_same<T: Ord + Debug>(what: &str, documented: &BTreeSet<T>, in_code: &BTreeSet<T>) {
    let lacking: Vec<&T> = in_code.difference(documented).collect();
    let made_up: Vec<&T> = documented.difference(in_code).collect();
    assert!(
        lacking.is_empty() && made_up.is_empty(),
        "{what}: not documented: {lacking:?}; not in the code: {made_up:?}"
    );
}
