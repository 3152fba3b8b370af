//! Runs the real planner and the real reconcile through random histories, and checks the safety rules at every write.
//!
//! The [`strategies`] draw a [`history`]: a cluster, a policy with parts from the [`catalog`], and a list of events.
//! A [`run`] applies the events to the [`world`], a model of the cluster, while the [`driver`] runs the operator
//! against it one request at a time. The [`oracle`] judges each request by the true state of the world. The
//! [`milestones`] show that the histories reach the situations that the rules are about.
//!
//! `ONDELETE_SIM_HISTORIES` sets how many histories are run, and `ONDELETE_SIM_SEED` chooses them. A fifth as many
//! again restart and hold single pods, and another fifth run a replicated store. A twentieth as many again drain
//! and scale such a store, fewer change its Secret, and a few more run many policies under [`limits`]. Some that once
//! failed are [`kept`].

mod catalog;
mod config_strategies;
mod disruption_strategies;
mod driver;
mod history;
mod kept;
mod limits;
mod milestones;
mod oracle;
mod run;
mod store_strategies;
mod strategies;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;

use jiff::SignedDuration;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestError, TestRunner};

use history::History;
use milestones::{
    Milestones, OF_ANNOTATIONS, OF_CONTENT, OF_DAEMON_SETS, OF_DISRUPTIONS, OF_LARGER_ROLLOUTS, OF_ONE_SET,
    OF_SELECTORS, OF_STORES,
};

const HISTORIES: u64 = 10_000;
const SEED: u64 = 1;

/// The result of a check. The error begins with the name of the broken rule, such as `[within-budget]`.
type Verdict = Result<(), String>;

/// Fails the history with the message `otherwise` unless the condition holds.
fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn number_from_env(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name} must be a number")),
        Err(_) => default,
    }
}

/// Something that can be played.
trait Playable: Debug {
    /// Returns the milestones that it reached, or the rule that it broke. If `verbose`, it prints a trace.
    fn play(&self, verbose: bool) -> Result<Milestones, String>;
}

impl Playable for History {
    fn play(&self, verbose: bool) -> Result<Milestones, String> {
        if verbose {
            let Self { sets, zones, edits, store, .. } = self;
            println!("{sets:?}\n{zones:?}\n{edits:?}\n{store:?}");
        }
        run::play(self, verbose)
    }
}

impl Playable for limits::History {
    fn play(&self, verbose: bool) -> Result<Milestones, String> {
        if verbose {
            println!("{:?}\n{:?}", self.sets, self.limits);
        }
        limits::play(self, verbose)
    }
}

/// Runs one family of histories, which gets `percent` of the total. Its number gives it a seed of its own.
fn simulate(family: u64, percent: u64, strategy: impl Strategy<Value: Playable>, required: &[&[&str]]) {
    let seed = number_from_env("ONDELETE_SIM_SEED", SEED);
    let total = number_from_env("ONDELETE_SIM_HISTORIES", HISTORIES);
    let histories = (total * percent).div_ceil(100);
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
        let milestones = history.play(false).map_err(TestCaseError::fail)?;
        for milestone in milestones {
            *reached.borrow_mut().entry(milestone).or_default() += 1;
        }
        Ok(())
    });
    if let Err(TestError::Fail(why, history)) = &outcome {
        println!("ONDELETE_SIM_SEED={seed} fails. The shrunk history:");
        // The second run prints a trace of the events and requests.
        _ = history.play(true);
        panic!("ONDELETE_SIM_SEED={seed}: {why}");
    }
    outcome.expect("no history is rejected");
    let reached = reached.into_inner();
    println!("of {histories} histories: {reached:#?}");
    // Even the smallest family must reach each milestone in a run of the usual size.
    let least = (histories / 1000).max(u64::from(total >= HISTORIES));
    for milestone in required.concat() {
        let count = reached.get(milestone).copied().unwrap_or(0);
        assert!(count >= least, "only {count} of {histories} histories reached {milestone:?}");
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

#[test]
fn pods_are_restarted_and_held_safely_whatever_happens() {
    simulate(4, 20, strategies::with_annotations(), &[OF_ANNOTATIONS]);
}

#[test]
fn a_replicated_store_comes_to_no_harm_whatever_happens() {
    simulate(5, 20, store_strategies::stores(), &[OF_STORES]);
}

#[test]
fn drains_scale_downs_and_new_pods_do_a_store_no_harm_whatever_happens() {
    simulate(6, 5, disruption_strategies::disruptions(), &[OF_DISRUPTIONS]);
}

#[test]
fn new_content_reaches_every_pod_and_does_a_store_no_harm_whatever_happens() {
    simulate(8, 3, config_strategies::changes_of_content(), &[OF_CONTENT]);
}

#[test]
fn limits_hold_and_serve_every_waiter_whatever_happens() {
    simulate(7, 4, limits::histories(), &[limits::OF_LIMITS]);
}
