//! Walks a reply along a path, depth first.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ptr;

use super::syntax::{Operand, Query, Segment, Selector, Slice, Test};
use crate::policy::effort::{Effort, Exhausted};
use crate::policy::json::Json;
use crate::policy::pattern::{Pattern, Searcher};

type Walked = Result<(), Exhausted>;
type Visit<'v, 'a, 'e> = &'v mut dyn FnMut(&mut Selection<'a, 'e>, &'a Json) -> Walked;

/// One walk over one reply. What it remembers is keyed by the place of a part in the path.
pub struct Selection<'a, 'e> {
    root: &'a Json,
    pub effort: &'e mut Effort,
    /// The tests and lengths that are the same for every value.
    fixed_tests: HashMap<*const Test, bool>,
    fixed_lengths: HashMap<*const Operand, Option<usize>>,
    searchers: HashMap<*const Pattern, Searcher<'a>>,
}

impl<'a, 'e> Selection<'a, 'e> {
    pub fn new(root: &'a Json, effort: &'e mut Effort) -> Self {
        Self { root, effort, fixed_tests: HashMap::new(), fixed_lengths: HashMap::new(), searchers: HashMap::new() }
    }

    pub fn run(&mut self, query: &'a Query, current: &'a Json, visit: Visit<'_, 'a, 'e>) -> Walked {
        let start = if query.absolute { self.root } else { current };
        self.follow(&query.segments, start, visit)
    }

    fn follow(&mut self, segments: &'a [Segment], value: &'a Json, visit: Visit<'_, 'a, 'e>) -> Walked {
        self.effort.spend(1)?;
        let Some((segment, rest)) = segments.split_first() else { return visit(self, value) };
        if !matches!(value, Json::List(_) | Json::Object(_)) {
            return Ok(());
        }
        for selector in &segment.selectors {
            self.apply(selector, rest, value, visit)?;
        }
        if segment.descends {
            for child in value.children() {
                self.follow(segments, child, visit)?;
            }
        }
        Ok(())
    }

    /// Follows `rest` from each child of `value` that the selector picks.
    fn apply(
        &mut self,
        selector: &'a Selector,
        rest: &'a [Segment],
        value: &'a Json,
        visit: Visit<'_, 'a, 'e>,
    ) -> Walked {
        self.effort.spend(1)?;
        let items = value.items();
        match selector {
            Selector::Name(name) => {
                self.effort.spend_on_text(name.len())?;
                value.member(name).map_or(Ok(()), |member| self.follow(rest, member, visit))
            }
            Selector::Index(index) => item_at(items, *index).map_or(Ok(()), |item| self.follow(rest, item, visit)),
            Selector::Wildcard => value.children().try_for_each(|child| self.follow(rest, child, visit)),
            Selector::Slice(slice) => {
                indices_of(*slice, items.len()).try_for_each(|index| self.follow(rest, &items[index], visit))
            }
            Selector::Filter(test) => {
                for child in value.children() {
                    if self.passes(test, child)? {
                        self.follow(rest, child, visit)?;
                    }
                }
                Ok(())
            }
        }
    }

    fn passes(&mut self, test: &'a Test, value: &'a Json) -> Result<bool, Exhausted> {
        self.effort.spend(1)?;
        let is_fixed = match test {
            Test::Compare(left, _, right) => left.is_fixed() && right.is_fixed(),
            Test::Matches(subject, _) => subject.is_fixed(),
            _ => false,
        };
        if !is_fixed {
            return self.decide(test, value);
        }
        if let Some(known) = self.fixed_tests.get(&ptr::from_ref(test)) {
            return Ok(*known);
        }
        let passes = self.decide(test, value)?;
        self.fixed_tests.insert(test, passes);
        Ok(passes)
    }

    fn decide(&mut self, test: &'a Test, value: &'a Json) -> Result<bool, Exhausted> {
        match test {
            Test::Any(tests) => self.one_gives(true, tests, value),
            Test::All(tests) => Ok(!self.one_gives(false, tests, value)?),
            Test::Not(test) => Ok(!self.passes(test, value)?),
            Test::Exists(query) => Ok(self.count_and_last(query, value)?.0 > 0),
            Test::Compare(left, comparison, right) => {
                let left = self.value_of(left, value)?;
                let right = self.value_of(right, value)?;
                comparison.holds(left.as_deref(), right.as_deref(), self.effort)
            }
            Test::Matches(_, None) => Ok(false),
            Test::Matches(subject, Some(pattern)) => {
                let subject = self.value_of(subject, value)?;
                let Some(text) = subject.as_deref().and_then(Json::as_str) else { return Ok(false) };
                let searcher = self.searchers.entry(pattern).or_insert_with(|| pattern.searcher());
                searcher.finds(text, self.effort)
            }
        }
    }

    fn one_gives(&mut self, wanted: bool, tests: &'a [Test], value: &'a Json) -> Result<bool, Exhausted> {
        for test in tests {
            if self.passes(test, value)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn count_and_last(&mut self, query: &'a Query, current: &'a Json) -> Result<(usize, Option<&'a Json>), Exhausted> {
        let mut count = 0;
        let mut last = None;
        self.run(query, current, &mut |_, value| {
            count += 1;
            last = Some(value);
            Ok(())
        })?;
        Ok((count, last))
    }

    fn value_of(&mut self, operand: &'a Operand, current: &'a Json) -> Result<Option<Cow<'a, Json>>, Exhausted> {
        let number = |number: usize| Cow::Owned(Json::Number(number.into()));
        Ok(match operand {
            Operand::Literal(literal) => Some(Cow::Borrowed(literal)),
            Operand::Value(query) => {
                let (count, last) = self.count_and_last(query, current)?;
                last.filter(|_| count == 1).map(Cow::Borrowed)
            }
            Operand::Count(query) => Some(number(self.count_and_last(query, current)?.0)),
            Operand::Length(measured) => self.length_of(measured, current)?.map(number),
        })
    }

    fn length_of(&mut self, operand: &'a Operand, current: &'a Json) -> Result<Option<usize>, Exhausted> {
        self.effort.spend(1)?;
        if let Some(known) = self.fixed_lengths.get(&ptr::from_ref(operand)) {
            return Ok(*known);
        }
        let length = match self.value_of(operand, current)?.as_deref() {
            Some(Json::Text(text)) => {
                self.effort.spend_on_text(text.len())?;
                Some(text.chars().count())
            }
            Some(Json::List(items)) => Some(items.len()),
            Some(Json::Object(members)) => Some(members.len()),
            _ => None,
        };
        if operand.is_fixed() {
            self.fixed_lengths.insert(operand, length);
        }
        Ok(length)
    }
}

fn item_at(items: &[Json], index: i64) -> Option<&Json> {
    let from_start = if index < 0 { index + items.len() as i64 } else { index };
    items.get(usize::try_from(from_start).ok()?)
}

fn indices_of(Slice { start, end, step }: Slice, length: usize) -> impl Iterator<Item = usize> {
    let length = length as i64;
    let (lowest, highest) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let place = |index: i64| (if index < 0 { index + length } else { index }).clamp(lowest, highest);
    let (first, past_last) = if step < 0 { (highest, lowest) } else { (lowest, highest) };
    let first = start.map_or(first, place);
    let past_last = end.map_or(past_last, place);
    let indices = std::iter::successors(Some(first), move |index| Some(index + step));
    indices.take_while(move |index| (past_last - index) * step.signum() > 0).map(|index| index as usize)
}
