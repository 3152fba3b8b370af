//! Runs a property on random input: a few seeded cases in each test run, or new ones for `ONDELETE_FUZZ_SECONDS`.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const SECONDS: &str = "ONDELETE_FUZZ_SECONDS";

pub fn is_long() -> bool {
    std::env::var_os(SECONDS).is_some()
}

/// Fails with the smallest input that makes `property` panic.
pub fn check<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let run = |rng_seed| {
        let mut runner = TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() });
        let outcome = runner.run(&inputs, |input| {
            property(input);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{failure}"));
    };
    run(RngSeed::Fixed(1));
    let Ok(seconds) = std::env::var(SECONDS) else { return };
    let end = std::time::Instant::now() + Duration::from_secs(seconds.parse().expect("whole seconds"));
    let mut count = 0;
    while std::time::Instant::now() < end {
        run(RngSeed::Random);
        count += cases;
    }
    println!("{count} cases");
}

/// Up to `most` of these pieces in a row, and now and then any character.
pub fn text_of(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        30 => prop::sample::select(pieces).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..=most).prop_map(|pieces| pieces.concat())
}
