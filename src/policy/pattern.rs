//! A regular expression whose search counts its [`Effort`].
//!
//! The syntax and the engines are those of the `regex` crate. Its own search can't be stopped, and takes minutes for a
//! pattern such as `a[ab]{9000}c` on 1 MiB. So its lazy automaton is stepped from here.

use std::sync::Arc;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{BuildError, NFA, WhichCaptures};

use super::effort::{Effort, Exhausted};
use super::pattern_weight::weight_of;

pub const LARGEST_PATTERN: usize = 1 << 20;
const SEARCH_CACHE: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PatternError {
    #[error("{0}")]
    Syntax(String),
    #[error(r"it compiles to more than the limit of 1 MiB; use smaller counts, or [a-z0-9_] in place of \w")]
    TooLarge,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    automaton: Arc<DFA>,
    weight: usize,
}

/// Searches with one pattern, and keeps what it learns for the next text.
pub struct Searcher<'a> {
    automaton: &'a DFA,
    cache: Cache,
}

impl Pattern {
    pub fn compile(text: &str) -> Result<Self, PatternError> {
        let weight = weight_of(text);
        if weight > LARGEST_PATTERN {
            return Err(PatternError::TooLarge);
        }
        let limits = NFA::config().nfa_size_limit(Some(LARGEST_PATTERN)).which_captures(WhichCaptures::None);
        let nfa = NFA::compiler().configure(limits).build(text).map_err(|error| PatternError::of(&error))?;
        let config =
            DFA::config().cache_capacity(SEARCH_CACHE).skip_cache_capacity_check(true).unicode_word_boundary(true);
        let automaton = DFA::builder().configure(config).build_from_nfa(nfa).map_err(|_| PatternError::TooLarge)?;
        Ok(Self { automaton: Arc::new(automaton), weight })
    }

    /// The memory that it keeps, with the work of compiling it counted as memory too.
    pub fn bytes(&self) -> usize {
        self.automaton.get_nfa().memory_usage() + self.weight
    }

    /// Compiles it, and gives its [`Self::bytes`]. A failure has taken work as well.
    pub fn compile_and_weigh(text: &str) -> (Result<Self, PatternError>, usize) {
        let compiled = Self::compile(text);
        let bytes = match &compiled {
            Ok(pattern) => pattern.bytes(),
            Err(PatternError::Syntax(_)) => weight_of(text),
            Err(PatternError::TooLarge) => LARGEST_PATTERN,
        };
        (compiled, bytes)
    }

    pub fn searcher(&self) -> Searcher<'_> {
        Searcher { automaton: &self.automaton, cache: self.automaton.create_cache() }
    }
}

impl PatternError {
    fn of(error: &BuildError) -> Self {
        let Some(syntax) = std::error::Error::source(error) else { return Self::TooLarge };
        // The lines before the last one draw the pattern.
        let drawing = syntax.to_string();
        Self::Syntax(drawing.lines().last().unwrap_or_default().to_owned())
    }
}

impl Searcher<'_> {
    /// Whether the pattern is found anywhere in the text.
    pub fn finds(&mut self, text: &str, effort: &mut Effort) -> Result<bool, Exhausted> {
        match self.step_through(text, effort)? {
            Some(found) => Ok(found),
            None => self.search_slowly(text, effort),
        }
    }

    /// Gives None if the automaton can't tell, which is the case for `\b` in text that is not ASCII.
    fn step_through(&mut self, text: &str, effort: &mut Effort) -> Result<Option<bool>, Exhausted> {
        let Self { automaton, cache } = self;
        let cost_of_a_new_state = automaton.get_nfa().states().len();
        let clears = cache.clear_count();
        let Ok(mut state) = automaton.start_state_forward(cache, &Input::new(text)) else { return Ok(None) };
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            effort.spend(1)?;
            let known = automaton.next_state_untagged(cache, state, byte);
            if !known.is_unknown() {
                state = known;
                continue;
            }
            effort.spend(cost_of_a_new_state)?;
            let Ok(built) = automaton.next_state(cache, state, byte) else { return Ok(None) };
            state = built;
        }
        if !state.is_tagged() {
            let Ok(last) = automaton.next_eoi_state(cache, state) else { return Ok(None) };
            state = last;
        }
        // The first and the last state must be built again after the cache was full.
        effort.spend((cache.clear_count() - clears) * cost_of_a_new_state)?;
        Ok((!state.is_quit()).then_some(state.is_match()))
    }

    /// This search can't be stopped, so its worst case is paid first.
    fn search_slowly(&self, text: &str, effort: &mut Effort) -> Result<bool, Exhausted> {
        let nfa = self.automaton.get_nfa();
        effort.spend(nfa.states().len().saturating_mul(text.len() + 1))?;
        let machine = PikeVM::new_from_nfa(nfa.clone()).map_err(|_| Exhausted)?;
        Ok(machine.is_match(&mut machine.create_cache(), text))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, text_of};

    fn finds(pattern: &str, text: &str) -> Result<bool, Exhausted> {
        Pattern::compile(pattern).unwrap().searcher().finds(text, &mut Effort::default())
    }

    #[test]
    fn a_search_that_would_take_minutes_is_stopped() {
        let unrepeating: String = (0..50_000).map(|number| format!("{number:b}")).collect();
        assert_eq!(finds("1[01]{9000}2", &unrepeating), Err(Exhausted));
        assert_eq!(finds(r"\b1[01]{9000}2", &format!("é{unrepeating}")), Err(Exhausted));
    }

    #[test]
    fn an_ordinary_search_gets_through_the_largest_reply() {
        let text = format!("é{}role:master", "key_12:value\r\n".repeat(74_000));
        for pattern in [r"role:\w+$", r"(?m)^role:(master|slave)", r"\bmaster\b"] {
            assert_eq!(finds(pattern, &text), Ok(true), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_past_the_limit_names_it() {
        assert_eq!(Pattern::compile(r"\w{500}").unwrap_err(), PatternError::TooLarge);
    }

    #[test]
    fn a_small_pattern_that_is_slow_to_compile_is_refused_first() {
        for class in [r"[\S]", r"\p{Any}", r"[ -\x{10FFFF}]", "[a[^b]]", "[[:^alpha:]]"] {
            assert!(Pattern::compile(&class.repeat(50)).is_ok(), "{class}");
            assert_eq!(Pattern::compile(&format!("(?i:{})", class.repeat(50))).unwrap_err(), PatternError::TooLarge);
        }
        assert!(Pattern::compile(&format!(r"(?i)[\w.-]+{}", "[0-9a-f][^,]".repeat(50))).is_ok());
    }

    #[test]
    fn it_finds_what_the_regex_crate_finds() {
        let pieces = &["a", "b", "é", ".", "*", "+", "?", "|", "(", ")", "^", "$", r"\b", r"\d", "(?m)", "(?i)", "{2}"];
        let texts = prop::collection::vec(text_of(&["a", "b", "A", "é", "1", " ", "\n"], 6), 4);
        fuzz::check(300, (text_of(pieces, 6), texts), |(pattern, texts)| {
            let (ours, theirs) = (Pattern::compile(&pattern), regex::Regex::new(&pattern));
            assert_eq!(ours.is_ok(), theirs.is_ok());
            let (Ok(ours), Ok(theirs)) = (ours, theirs) else { return };
            let mut searcher = ours.searcher();
            for text in texts {
                assert_eq!(searcher.finds(&text, &mut Effort::default()), Ok(theirs.is_match(&text)), "{text:?}");
            }
        });
    }
}
