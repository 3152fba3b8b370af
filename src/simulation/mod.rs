//! Random histories of the real planner, between a model of the cluster and a model of the executor.
//!
//! `ONDELETE_SIM_HISTORIES` sets how many are run, and `ONDELETE_SIM_SEED` which.

mod driver;
mod history;
mod milestones;
mod oracle;
mod recipe;
mod run;
mod strategies;
mod timetable;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;

use jiff::SignedDuration;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestError, TestRunner};

use history::History;
use milestones::{OF_DAEMON_SETS, OF_LARGER_ROLLOUTS, OF_ONE_SET, OF_SELECTORS};

const HISTORIES: u64 = 10_000;
const SEED: u64 = 1;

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

/// Runs one family of histories, which has `percent` of them all.
fn simulate(family: u64, percent: u64, strategy: impl Strategy<Value = History>, milestones: &[&[&str]]) {
    let seed = variable("ONDELETE_SIM_SEED", SEED);
    let histories = (variable("ONDELETE_SIM_HISTORIES", HISTORIES) * percent).div_ceil(100);
    let mut runner = TestRunner::new(Config {
        cases: histories.try_into().expect("fewer histories"),
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(seed.wrapping_mul(4) + family),
        failure_persistence: None,
        max_shrink_iters: 2_000,
        ..Config::default()
    });
    let reached = RefCell::new(BTreeMap::<&str, u64>::new());
    let outcome = runner.run(&strategy, |history| {
        for milestone in run::play(&history, false).map_err(TestCaseError::fail)? {
            *reached.borrow_mut().entry(milestone).or_default() += 1;
        }
        Ok(())
    });
    if let Err(TestError::Fail(why, history)) = &outcome {
        let History { sets, zones, edits, .. } = history;
        println!("ONDELETE_SIM_SEED={seed} fails. The shrunk history:\n{sets:?}\n{zones:?}\n{edits:?}");
        _ = run::play(history, true);
        panic!("ONDELETE_SIM_SEED={seed}: {why}");
    }
    outcome.expect("no history is rejected");
    let reached = reached.into_inner();
    println!("of {histories} histories: {reached:#?}");
    for milestone in milestones.concat() {
        let count = reached.get(milestone).copied().unwrap_or(0);
        assert!(count >= histories / 1000, "only {count} of {histories} histories reached {milestone:?}");
    }
}

#[test]
fn parallel_sets_roll_safely_and_finish_whatever_happens() {
    simulate(0, 30, strategies::single_sets(false), &[OF_ONE_SET]);
}

#[test]
fn ordered_ready_sets_roll_safely_and_finish_whatever_happens() {
    simulate(1, 30, strategies::single_sets(true), &[OF_ONE_SET]);
}

#[test]
fn selected_sets_roll_safely_and_finish_whatever_happens() {
    simulate(2, 25, strategies::selected_sets(), &[OF_LARGER_ROLLOUTS, OF_SELECTORS]);
}

#[test]
fn daemon_sets_roll_safely_and_finish_whatever_happens() {
    simulate(3, 15, strategies::daemon_sets(), &[OF_LARGER_ROLLOUTS, OF_DAEMON_SETS]);
}
