//! Refuses a path whose work is not about linear in the reply.
//!
//! A path is linear if each of its parts meets each value of the reply a few times at most. Three things break that: a
//! `..` below another, a filter that searches from `$`, and unions that yield a value more than once.

use std::collections::HashMap;

use super::syntax::{Operand, Query, Selector, Test};

const MOST_REPEATS: usize = 16;

/// Why a path costs too much, and what to change.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Costly {
    #[error("it has a .. below another ..; keep one, and name the levels in place of the other")]
    NestedDescent,
    #[error(
        "a filter searches the reply from $ again for each value; within a filter, let only names and indices follow \
         $, or make that search the path itself and use count"
    )]
    SearchInFilter,
    #[error(
        "its unions can yield one value more than {MOST_REPEATS} times; use one *, slice or filter in each [ ], and \
         join filters with ||"
    )]
    Repeats,
}

/// How a part of a path is reached.
#[derive(Clone, Copy)]
struct Reach {
    below_a_descent: bool,
    /// How often it may meet one value.
    repeats: usize,
}

pub fn check(path: &Query) -> Result<(), Costly> {
    check_segments(path, Reach { below_a_descent: false, repeats: 1 })
}

fn check_segments(query: &Query, mut reach: Reach) -> Result<(), Costly> {
    for segment in &query.segments {
        if segment.descends && reach.below_a_descent {
            return Err(Costly::NestedDescent);
        }
        reach.below_a_descent |= segment.descends;
        for selector in &segment.selectors {
            if let Selector::Filter(test) = selector {
                check_test(test, reach)?;
            }
        }
        reach.repeats *= overlap(&segment.selectors);
        if reach.repeats > MOST_REPEATS {
            return Err(Costly::Repeats);
        }
    }
    Ok(())
}

/// How many selectors of a union may yield the same value.
fn overlap(selectors: &[Selector]) -> usize {
    let mut names: HashMap<&str, usize> = HashMap::new();
    let mut from_start: HashMap<i64, usize> = HashMap::new();
    let mut from_end: HashMap<i64, usize> = HashMap::new();
    let mut broad = 0;
    for selector in selectors {
        match selector {
            Selector::Name(name) => *names.entry(name).or_default() += 1,
            Selector::Index(index @ 0..) => *from_start.entry(*index).or_default() += 1,
            Selector::Index(index) => *from_end.entry(*index).or_default() += 1,
            Selector::Wildcard | Selector::Slice(_) | Selector::Filter(_) => broad += 1,
        }
    }
    broad + most(&names).max(most(&from_start) + most(&from_end))
}

fn most<K>(counts: &HashMap<K, usize>) -> usize {
    counts.values().copied().max().unwrap_or(0)
}

fn check_test(test: &Test, reach: Reach) -> Result<(), Costly> {
    match test {
        Test::Any(tests) | Test::All(tests) => tests.iter().try_for_each(|test| check_test(test, reach)),
        Test::Not(test) => check_test(test, reach),
        Test::Exists(query) => check_within_filter(query, reach),
        Test::Compare(left, _, right) => check_operand(left, reach).and(check_operand(right, reach)),
        Test::Matches(subject, _) => check_operand(subject, reach),
    }
}

fn check_operand(operand: &Operand, reach: Reach) -> Result<(), Costly> {
    match operand {
        Operand::Literal(_) => Ok(()),
        Operand::Value(query) | Operand::Count(query) => check_within_filter(query, reach),
        Operand::Length(operand) => check_operand(operand, reach),
    }
}

/// A singular query from `$` may name a large value. That is cheap, since `select` measures and compares it only once.
fn check_within_filter(query: &Query, reach: Reach) -> Result<(), Costly> {
    if query.absolute && !query.singular {
        return Err(Costly::SearchInFilter);
    }
    check_segments(query, reach)
}
