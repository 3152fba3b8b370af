//! Random histories of the real planner, between a model of the cluster and a model of the executor.
//!
//! `ONDELETE_SIM_HISTORIES` sets how many are run, and `ONDELETE_SIM_SEED` which.

mod application;
mod cluster;
mod duties;
mod executor;
mod history;
mod inquiries;
mod oracle;
mod recipe;
mod run;
mod server;
mod watches;

use std::cell::RefCell;
use std::collections::BTreeMap;

use jiff::SignedDuration;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestError, TestRunner};

const HISTORIES: u64 = 10_000;
const SEED: u64 = 1;

/// What the histories must reach, each in one of a thousand at least. Otherwise they prove too little.
const MILESTONES: &[&str] = &[
    "removed a Ready pod",
    "removed a broken pod that runs",
    "removed a pod with nothing to lose",
    "removed a replacement that was never available",
    "removed a pod while another removal was open",
    "removed a pod while the revisions were equal",
    "corrected the status",
    "a correction was undone",
    "a write met a conflict",
    "a reply was lost",
    "a removal landed late",
    "crashed with a removal on record",
    "a live read contradicted the cache",
    "withdrew a removal",
    "a turn began behind a gate",
    "the leader's turn began",
    "the leader handed over",
    "crashed during a hook",
    "found a Job again",
    "stopped a Job",
    "ran owed clean-up",
    "ran clean-up edited away",
    "cleaned up for a deleted policy",
    "cleaned up for an invalid policy",
    "GateFailed",
    "HookFailed",
    "RoleUnknown",
    "Conflict",
    "DisruptionBudget",
    "NotObserved",
    "Partitioned",
    "Paused",
    "PodUnavailable",
    "ProgressDeadlineExceeded",
    "ReplacementLoop",
];

/// The error says which rule was broken.
type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Runs one half of the histories.
fn simulate(ordered_ready: bool) {
    let seed = variable("ONDELETE_SIM_SEED", SEED);
    let histories = variable("ONDELETE_SIM_HISTORIES", HISTORIES).div_ceil(2);
    let mut runner = TestRunner::new(Config {
        cases: histories.try_into().expect("fewer histories"),
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(seed.wrapping_mul(2) + u64::from(ordered_ready)),
        failure_persistence: None,
        max_shrink_iters: 2_000,
        ..Config::default()
    });
    let reached = RefCell::new(BTreeMap::<&str, u64>::new());
    let outcome = runner.run(&history::histories(ordered_ready), |history| {
        for milestone in run::play(&history, false).map_err(TestCaseError::fail)? {
            *reached.borrow_mut().entry(milestone).or_default() += 1;
        }
        Ok(())
    });
    if let Err(TestError::Fail(why, history)) = &outcome {
        println!("ONDELETE_SIM_SEED={seed} fails. The shrunk history:\n{:?}\n{:?}", history.sets, history.edits);
        _ = run::play(history, true);
        panic!("ONDELETE_SIM_SEED={seed}: {why}");
    }
    outcome.expect("no history is rejected");
    let reached = reached.into_inner();
    println!("of {histories} histories: {reached:#?}");
    for milestone in MILESTONES {
        let count = reached.get(milestone).copied().unwrap_or(0);
        assert!(count >= histories / 1000, "only {count} of {histories} histories reached {milestone:?}");
    }
}

#[test]
fn parallel_sets_roll_safely_and_finish_whatever_happens() {
    simulate(false);
}

#[test]
fn ordered_ready_sets_roll_safely_and_finish_whatever_happens() {
    simulate(true);
}
